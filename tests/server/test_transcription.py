"""Rendering of review pages beside other requests."""

import os
from contextlib import ExitStack, closing

import pytest

from earwitness.audio.reader import AudioReader
from earwitness.formats.review_page import audio_preview

from helpers.processes import wait_until
from helpers.server import read_response


@pytest.mark.parametrize("stream", [False, True])
def test_page_rendering_blocks_no_request_and_ends_on_disconnect(
    embedded_server, monkeypatch, stream, phrase_opus
):
    open_readers = []
    page_count = min(32, os.process_cpu_count() + 4)  # the size of asyncio's default executor

    class EndlessReader(AudioReader):
        def read_blocks(self):
            open_readers.append(self)
            try:
                block = next(super().read_blocks())
                while True:
                    yield block[:320]
            finally:
                open_readers.remove(self)

    with ExitStack() as connections:
        with monkeypatch.context() as patch:
            patch.setattr(audio_preview, "AudioReader", EndlessReader)
            for _ in range(page_count):
                connection = embedded_server.post_audio(
                    phrase_opus, response_format="html", stream=stream
                )
                connections.enter_context(closing(connection))
            wait_until(lambda: len(open_readers) == page_count)
        for response_format in ("json", "html"):
            assert (
                read_response(
                    embedded_server.post_audio(phrase_opus, response_format=response_format)
                )[0]
                == 200
            )
    wait_until(lambda: embedded_server.get_metric("requests_total", status="499") == page_count, 60)
    assert (open_readers, embedded_server.get_metric("requests_in_progress")) == ([], 0)
