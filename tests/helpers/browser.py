"""Headless Chromium fixtures and user actions. A test module imports `chromium` and `page`."""

import json
import os
import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import expect, sync_playwright

from earwitness import Transcript

TIMEOUT_MILLISECONDS = 30_000  # Playwright's timeout for actions; its 5 s fails under load


def launch(playwright):
    """Launch the Chromium that $CHROMIUM names, else one on $PATH, else Playwright's own."""
    names = [os.environ.get("CHROMIUM"), "chromium", "google-chrome"]
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    return playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")  # Playwright occupies the thread's event loop while it runs
def chromium():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(chromium):
    """Yield a tab with empty storage, and fail the test if any script throws.

    The native save dialog cannot be automated, so pages see a browser that only has downloads.
    """
    with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
        expect.set_options(timeout=TIMEOUT_MILLISECONDS)
        context.add_init_script("delete window.showSaveFilePicker")
        errors = []
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert not errors


def drop_file(page, path, x=600, y=300):
    """Drag the file at `path` into the window and drop it at the viewport position `x`, `y`."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": x, "y": y, "data": data})


def save_json(page):
    """Press Ctrl+S and return the text of the download."""
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    return download.value.path().read_text(encoding="utf-8")


def save_transcript(page):
    """Press Ctrl+S, assert the invariants of the transcript format, and return the transcript."""
    document = save_json(page)
    transcript = Transcript.from_json(document)
    assert json.loads(document) == json.loads(transcript.to_json())
    for segment in transcript.segments:
        assert segment.text == "".join(word.word for word in segment.words)
        assert (segment.start, segment.end) == (segment.words[0].start, segment.words[-1].end)
        assert all(word.start < word.end for word in segment.words)
        assert all(first.end <= second.start for first, second in pairwise(segment.words))
    return transcript
