"""The upload page at `/`, in Chromium, against a real server process."""

import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from helpers.audio import EXAMPLE_PATH
from helpers.browser import chromium, drop_file, page, save_transcript  # noqa: F401
from helpers.processes import wait_until
from helpers.server import TRANSCRIPTIONS_PATH, run_server_process

API_KEY = "secret"
TRANSCRIPTION_TIMEOUT_MILLISECONDS = 120_000
POST_EMPTY_FORM = """async ([url, options]) => {
    const response = await fetch(url, {method: "POST", body: new FormData(), ...options});
    return response.status;
}"""


class BlankPageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


@contextmanager
def serve_blank_page():
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPageHandler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture(scope="module")
def allowed_origin():
    with serve_blank_page() as origin:
        yield origin


@pytest.fixture(scope="module")
def server(tmp_path_factory, allowed_origin):
    directory = tmp_path_factory.mktemp("page")
    with run_server_process(
        directory, f"--allow-origin={allowed_origin}", api_key=API_KEY
    ) as server:
        yield server


def enter_api_key(tab, api_key):
    expect(tab.get_by_label("API key")).to_be_focused()
    tab.keyboard.type(f"{api_key}\n")


def test_upload_errors_distinguish_missing_key_wrong_key_and_invalid_file(page, server):  # noqa: F811
    page.goto(server.url)
    alert = page.get_by_role("alert")
    page.set_input_files("#file-input", {"name": "a.mp3", "mimeType": "", "buffer": b"junk" * 99})
    expect(alert).to_have_text("a.mp3: this server needs its API key")
    enter_api_key(page, "5€")
    expect(alert).to_have_text("a.mp3: the API key is wrong")
    enter_api_key(page, API_KEY)
    expect(alert).to_contain_text("not audio or video", timeout=TRANSCRIPTION_TIMEOUT_MILLISECONDS)
    assert alert.inner_text().count("a.mp3") == 1

    # The server collapses the spaces, so its message does not contain the name verbatim.
    file = {"name": "b  c.mp3", "mimeType": "", "buffer": b"junk" * 99}
    page.set_input_files("#file-input", file)
    expect(alert).to_contain_text("c.mp3 is not audio", timeout=TRANSCRIPTION_TIMEOUT_MILLISECONDS)
    assert alert.inner_text().count("c.mp3") == 1


def test_result_takes_keys_and_survives_reload_until_closed(page, server, tmp_path):  # noqa: F811
    path = shutil.copy(EXAMPLE_PATH, tmp_path / "<img src=x onerror=alert(1)> café.opus")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(server.url)
    page.get_by_label("Language").click()
    page.keyboard.type("English, ro")
    drop_file(page, path)
    enter_api_key(page, API_KEY)
    review = page.frame_locator("iframe")
    transcript_pane = review.locator("main")
    expect(transcript_pane).to_contain_text("tickets", timeout=TRANSCRIPTION_TIMEOUT_MILLISECONDS)
    expect(review.locator("h1")).to_have_text(path.stem)
    page.frames[1].wait_for_function("() => document.hasFocus() && player.duration > 15")
    page.keyboard.type("nAhoy.\n")
    expect(transcript_pane).to_contain_text("Ahoy.")

    other_path = shutil.copy(EXAMPLE_PATH, tmp_path / "other.opus")
    drop_file(page, other_path)
    expect(review.locator("#player-notice")).to_contain_text("other.opus is not the recording")
    drop_file(page, other_path, y=10)
    expect(page.locator("#notice")).to_contain_text("other.opus was not transcribed")

    page.reload()
    expect(transcript_pane).to_contain_text("Ahoy.")
    page.frames[1].wait_for_function("() => player.duration > 15")
    with page.expect_download() as download:
        page.get_by_text("Download, unedited").click()
    unedited_page = download.value.path().read_text(encoding="utf-8")
    assert "tickets" in unedited_page
    assert "Ahoy." not in unedited_page
    assert "Ahoy." in save_transcript(page).text

    assert page.evaluate("localStorage.length") == 0
    page.get_by_text("Close transcript").click()
    expect(page.get_by_text("Drop a recording here")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_cross_origin_request_is_accepted_only_from_allowed_origin(page, server, allowed_origin):  # noqa: F811
    url = server.url + TRANSCRIPTIONS_PATH
    with serve_blank_page() as other_origin:
        page.goto(other_origin)
        page.evaluate(POST_EMPTY_FORM, [url, {"mode": "no-cors"}])
    wait_until(lambda: server.get_metric("requests_total", status="403") == 1, 30)
    page.goto(allowed_origin)
    headers = {"Authorization": f"Bearer {API_KEY}"}
    assert page.evaluate(POST_EMPTY_FORM, [url, {"headers": headers}]) == 400
