"""The review page, opened from disk in Chromium and driven by real key presses and clicks."""

import json
import os
import random
import shutil
from dataclasses import replace
from itertools import pairwise

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from earwitness import LeftOut, OptionError, Review, Transcript, render
from earwitness.formats.review_page.audio_preview import probe_media

from helpers.browser import chromium, drop_file, page, save_json, save_transcript  # noqa: F401
from helpers.transcripts import PROSE, make_long_transcript, make_segment

MARKUP = "</script><script>throw 1</script><!--<script><img src=x onerror=alert(1)> $title &amp;"
TALK = Transcript(
    [
        make_segment("The ferry leads at half past seven.", 1),
        make_segment("Bring the tickets please.", 10),
    ],
    [
        LeftOut(4, 5.5, " Thank you very much.", "words without speech"),
        LeftOut(6, 9, "", "sound without speech"),
        LeftOut(10.6, 10.9, " biscuits", "unsure words"),
    ],
    [Review(1.6, 1.9, "anomalous words")],
    duration=14.0,
)
CALL = Transcript(
    [
        make_segment("Hello, Smithers here.", speaker="Speaker 2"),
        make_segment("Good morning.", 4, speaker="Speaker 1"),
    ],
    [LeftOut(0.1, 1, " Hello, Smithers here.", "echo of Speaker 2", "Speaker 1")],
    [Review(4, 4.3, "unsure words", "Speaker 1")],
    duration=10.0,
    settings={"speakers": ["Speaker 1", "Speaker 2"]},
)
FAKE_SAVE_DIALOG = """() => {
    window.dialogCount = 0;
    window.showSaveFilePicker = async ({ suggestedName }) => {
        if (dialogCount++ === 0) throw new DOMException("cancelled", "AbortError");
        const decoder = new TextDecoder();
        const createWritable = async () => new WritableStream({
            start: () => (window.fileContent = ""),
            write: (bytes) => (window.fileContent += decoder.decode(bytes)),
        });
        return { name: suggestedName, createWritable };
    };
}"""


def write_recording(path, *codecs, seconds=14, video_codec=None, options=None):
    """Write a sine tone to `path`, with one track for each of `codecs`."""
    sample_rate = 48_000
    samples = 0.2 * np.sin(np.arange(seconds * sample_rate, dtype="f") / 30)
    samples[: 2 * sample_rate] = 0
    with av.open(str(path), "w") as container:
        tracks = [container.add_stream(c, sample_rate, options, layout="mono") for c in codecs]
        if video_codec:
            video = container.add_stream(video_codec, 2, width=64, height=36)
            for _ in range(2 * seconds):
                frame = av.VideoFrame.from_ndarray(np.zeros((36, 64, 3), "u1"))
                container.mux(video.encode(frame))
            container.mux(video.encode(None))
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = sample_rate, 0
            container.mux([*track.encode(frame), *track.encode(None)])
    return path


@pytest.fixture
def open_page(page, tmp_path):  # noqa: F811
    def open_page(transcript=TALK, **options):
        output_directory = tmp_path / "out"
        output_directory.mkdir(exist_ok=True)
        html = render(transcript, "html", **{"title": "talk", "folder": output_directory} | options)
        (output_directory / "talk.html").write_text(html, encoding="utf-8")
        page.goto((output_directory / "talk.html").as_uri())
        return page

    return open_page


@pytest.fixture
def recording(tmp_path):
    return write_recording(tmp_path / "talk #1 é%20?.wav", "pcm_s16le")


def get_word(tab, text):
    return tab.locator(".word").get_by_text(text, exact=True)


def get_lines(transcript):
    return render(transcript, "txt").splitlines()


def press_keys(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def replace_word(tab, old_text, new_text):
    get_word(tab, old_text).dblclick()
    tab.keyboard.type(f"{new_text}\n")


def replace_input(tab, text):
    """Replace the content of the focused control by typing `text`."""
    press_keys(tab, "Control+a", "Backspace")
    tab.keyboard.type(text)


def seek_to(tab, seconds, duration):
    overview = tab.locator("#overview-timeline")
    overview.click(position={"x": overview.bounding_box()["width"] * seconds / duration, "y": 10})


def reopen_page(tab):
    """Close `tab`, and return a new tab with the same URL and whether closing raised a warning."""
    context, url, dialog_types = tab.context, tab.url, []
    tab.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    with tab.expect_event("close"):
        tab.close(run_before_unload=True)
    new_tab = context.new_page()
    new_tab.goto(url)
    return new_tab, dialog_types == ["beforeunload"]


def read_storage(tab):
    return tab.evaluate("Object.values(localStorage).join()")


def measure_playback_start(tab, action):
    """Return the time in the player's source at which audio starts to play after `action`."""
    tab.evaluate("""async () => {
        player.pause();
        if (!player.readyState) await new Promise((r) => player.addEventListener("canplay", r));
        const seeking = new Promise((r) => player.addEventListener("seeking", r));
        window.seekTime = seeking.then(() => player.currentTime);
    }""")
    action()
    return tab.evaluate("""async () => {
        const start = await seekTime;
        for (let frameCount = 0; frameCount < 600; frameCount++) {
            if (player.currentTime > start + 0.02) return start;
            await new Promise(requestAnimationFrame);
        }
    }""")


# Editing


def test_review_list_is_resolved_saved_undone_and_redone_by_keyboard(open_page, recording):
    tab = open_page(recording=recording)
    keyboard = tab.keyboard
    assert measure_playback_start(tab, lambda: keyboard.press("ArrowDown")) == pytest.approx(1.0)
    expect(tab.locator(".card[aria-current=true]")).to_contain_text("leads")
    expect(tab.locator("#play")).to_have_accessible_name("Play")  # it stops after the span
    keyboard.press("e")
    assert measure_playback_start(tab, lambda: keyboard.press("Tab")) == pytest.approx(0.4)
    replace_input(tab, "Our ferry leaves at about half past seven.\n")
    press_keys(tab, "Enter", "r", "ArrowDown", "ArrowDown", "s")
    expect(tab.locator("#progress-text")).to_have_text("4 of 5 done")

    result = save_transcript(tab)
    assert get_lines(result) == [
        "Our ferry leaves at about half past seven.",
        "Thank you very much.",
        "Bring the biscuits please.",
    ]
    starts = {word.word.strip(): word.start for word in result.words}
    expected_starts = {"ferry": 1.3, "leaves": 1.6, "past": 2.5, "Thank": 4, "biscuits": 10.6}
    assert starts.items() >= expected_starts.items()
    replaced = LeftOut(10.6, 10.9, "", "replaced in review", checked=True)
    assert result.left_out == [TALK.left_out[1], replaced]
    assert result.review == [replace(TALK.review[0], checked=True)]

    press_keys(tab, *["Control+z"] * 3)
    assert save_transcript(tab) == TALK
    press_keys(tab, "Control+Shift+z", "Control+y", "Control+Shift+z")
    assert save_transcript(tab) == result


def test_speaker_name_is_typed_and_applies_everywhere_in_narrow_window(open_page):
    tab = open_page(CALL)
    tab.set_viewport_size({"width": 400, "height": 800})
    first_input, second_input = tab.get_by_title("Rename this speaker").all()
    first_input.click()
    replace_input(tab, "Jake")
    press_keys(tab, "Tab")
    expect(second_input).to_be_focused()
    replace_input(tab, "Jake\n")
    expect(tab.locator("#file-notice")).to_contain_text("already named Jake")
    expect(second_input).to_have_value("Speaker 2")
    second_input.click()
    replace_input(tab, "Nobody")
    press_keys(tab, "Escape")
    expect(second_input).not_to_be_focused()
    expect(second_input).to_have_value("Speaker 2")
    second_input.click()
    replace_input(tab, "Ann")
    result = save_transcript(tab)
    expect(tab.locator(".card .reason").first).to_have_text("echo of Ann")
    expect(tab.locator(".card .speaker")).to_have_text(["Jake", "Jake"])
    assert get_lines(result) == ["Ann: Hello, Smithers here.", "Jake: Good morning."]
    assert result.left_out == [replace(CALL.left_out[0], reason="echo of Ann", speaker="Jake")]
    assert result.review[0].speaker == "Jake"
    assert result.settings["speakers"] == ["Jake", "Ann"]


def test_double_click_selects_its_word_while_another_editor_is_open(open_page):
    tab = open_page(
        Transcript([make_segment(t, 20 * i) for i, t in enumerate(PROSE)], duration=200)
    )
    get_word(tab, "ferry").dblclick()
    tab.keyboard.type("very long and very slow ferry that takes its time on each of its trips")
    replace_word(tab, "tickets?", "oars?")
    lines = get_lines(save_transcript(tab))
    assert lines[0].startswith("The very long")
    assert lines[1:] == [line.replace("tickets", "oars") for line in PROSE[1:]]


def test_editing_left_out_text_opens_that_text_and_enter_restores_it(open_page):
    tab = open_page()
    card = tab.locator(".card", has_text="biscuits")
    card.click()
    card.get_by_text("Edit").click()
    expect(tab.locator("textarea")).to_have_value("biscuits")
    press_keys(tab, "Enter")
    result = save_transcript(tab)
    assert get_lines(result)[1] == "Bring the tickets biscuits please."
    old_words, new_words = TALK.segments[1].words, result.segments[1].words
    assert new_words[:2] + new_words[4:] == old_words[:2] + old_words[3:]
    assert new_words[2] == replace(old_words[2], end=10.8)


def test_restoring_emptied_sentence_keeps_times_and_probabilities(open_page):
    tab = open_page()
    get_word(tab, "ferry").dblclick()
    replace_input(tab, "\n")
    tab.locator(".row", has_text="removed in review").get_by_text("Put back").click()
    assert save_transcript(tab) == TALK


def test_review_list_reports_that_filters_hide_all_items(open_page):
    tab = open_page()
    for button in tab.locator("#filters button").all():
        button.click()
    expect(tab.locator("#review-list")).to_have_text("The filters hide all items.")


def test_empty_transcript_accepts_shortcuts_and_typed_text(open_page):
    tab = open_page(Transcript(duration=9.0, settings={"language": "ro,en"}))
    press_keys(tab, "j", "e", "Escape", "Enter", "Space", "a", "r", "Delete", "ArrowRight")
    expect(tab.locator("main")).to_have_text("No speech.")
    tab.keyboard.type("eBuna ziua.\n")
    result = save_transcript(tab)
    assert (result.text, result.language, result.segments[0].start) == (" Buna ziua.", "ro", 3)


def test_markup_in_transcript_is_displayed_and_saved_as_text(open_page):
    transcript = Transcript(
        [make_segment(MARKUP, speaker=MARKUP)],
        [LeftOut(5, 6, MARKUP, MARKUP, MARKUP)],
        [Review(0, 1, MARKUP)],
        9.0,
        {"model": MARKUP, "speakers": [MARKUP]},
        [MARKUP],
    )
    tab = open_page(transcript, title=MARKUP)
    for selector in ("h1", ".row p", ".row s", ".speaker", ".card .reason"):
        expect(tab.locator(selector).first).to_have_text(MARKUP)
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 4)
    assert save_transcript(tab) == transcript


def test_long_transcript_lays_out_and_updates_only_affected_rows(open_page):
    tab = open_page(make_long_transcript(3))
    seek_to(tab, 2.5, duration=3)
    expect(tab.locator(".row.current")).to_be_in_viewport()
    tab.evaluate("""() => {
        window.addedNodeCount = 0;
        const observer = new MutationObserver((records) => {
            for (const record of records) addedNodeCount += record.addedNodes.length;
        });
        observer.observe(document.body, { childList: true, subtree: true });
    }""")
    tab.locator(".card[data-kind=left-out-text]").first.click()
    expect(tab.locator(".row.selected")).to_be_in_viewport()
    tab.keyboard.press("r")
    assert tab.evaluate("addedNodeCount") < 200
    visible_row_count = tab.locator(".row").evaluate_all(
        "(rows) => rows.filter((r) => r.checkVisibility({ contentVisibilityAuto: true })).length"
    )
    assert visible_row_count < 300
    tab.wait_for_function("() => localStorage.length")
    assert len(read_storage(tab)) < 50_000


# Timing of typed words


def test_words_typed_into_long_sound_start_at_playhead_and_can_be_moved(open_page):
    sound = LeftOut(2, 30, "", "sound without speech")
    tab = open_page(Transcript([make_segment("Hello.")], [sound], duration=40.0))
    seek_to(tab, 12, duration=40)
    tab.get_by_text("Type in").click()
    tab.keyboard.type("Mind the gap as you board.\n")
    result = save_transcript(tab)
    typed = result.segments[1]
    assert typed.start == pytest.approx(12, abs=0.1)
    assert 1.5 < typed.end - typed.start < 3
    assert result.left_out == [replace(sound, end=typed.start), replace(sound, start=typed.end)]

    get_word(tab, "gap").dblclick()
    tab.get_by_label("Start", exact=True).click()
    replace_input(tab, "0:20")
    seek_to(tab, 24, duration=40)
    tab.get_by_label("Set the end to the playhead").click()
    press_keys(tab, "Enter")
    result = save_transcript(tab)
    moved = result.segments[1]
    assert (moved.start, moved.end) == (20, pytest.approx(24, abs=0.1))
    listed_seconds = sum(item.end - item.start for item in result.left_out)
    assert listed_seconds == pytest.approx(28 - (moved.end - moved.start))


@pytest.mark.parametrize(("playhead_seconds", "segment_count"), [(0.3, 2), (1.2, 3)])
def test_words_added_at_gap_fill_it_and_move_no_other_word(
    open_page, playhead_seconds, segment_count
):
    transcript = Transcript([make_segment("Thank you."), make_segment("Bye.", 2.6)], duration=4.0)
    tab = open_page(transcript)
    seek_to(tab, playhead_seconds, duration=4)
    tab.keyboard.type("e And now we all go on to the very next stop.\n")
    result = save_transcript(tab)
    assert len(result.segments) == segment_count
    assert result.words[:2] + result.words[-1:] == transcript.words
    assert (result.words[2].start, result.words[-2].end) == (0.6, 2.6)


def test_invalid_times_are_reported_and_lose_no_text(open_page):
    tab = open_page()
    get_word(tab, "leads").dblclick()
    tab.keyboard.type("leaves")
    tab.get_by_label("End", exact=True).click()
    for text, message in [("x", "such as"), ("0.5", "after"), ("99", "within"), ("11", "overlap")]:
        replace_input(tab, f"{text}\n")
        expect(tab.locator(".editor .error")).to_contain_text(message)
    segment = save_transcript(tab).segments[0]
    assert (segment.text, segment.end) == (" The ferry leaves at half past seven.", 3.1)


def test_new_text_can_overlap_another_speaker(open_page):
    tab = open_page(CALL)
    seek_to(tab, 4.2, duration=10)
    tab.keyboard.type("nHi.")
    press_keys(tab, "Shift+Tab", "ArrowDown", "Enter")
    assert get_lines(save_transcript(tab))[1:] == ["Speaker 1: Good morning.", "Speaker 2: Hi."]


def test_random_rewrites_give_typed_text_and_ordered_times(open_page):
    generator = random.Random(0)
    texts = [PROSE[0], PROSE[3], "no no no no", "今天天气很好，我们去公园。", "a"]
    segments = [
        make_segment(text, 2 * index, 0.06, "en" if text.isascii() else "zh")
        for index, text in enumerate(texts)
    ]
    tab = open_page(Transcript(segments, duration=20.0))
    expected_lines = []
    for index, text in enumerate(texts):
        words, separator = (text.split(), " ") if text.isascii() else (list(text), "")
        edited = [generator.choice([word, word, word, "", "no", word * 2]) for word in words * 2]
        expected_lines.append(" ".join(separator.join(edited).split()) or "x")
        tab.locator(".row button").nth(index).click()
        replace_input(tab, f"{expected_lines[-1]}\n")
    result = save_transcript(tab)
    assert get_lines(result) == expected_lines
    assert all(first.end <= second.start for first, second in pairwise(result.words))


# Persistence and privacy


def test_edits_and_open_editor_survive_closing_tab_until_discarded(open_page):
    tab = open_page()
    replace_word(tab, "leads", "leaves")
    tab.wait_for_function("() => localStorage.length")
    assert "leaves" not in read_storage(tab)
    tab, has_warned = reopen_page(tab)
    assert has_warned
    expect(tab.locator("main")).to_contain_text("leaves")
    save_transcript(tab)

    get_word(tab, "tickets").dblclick()
    tab.keyboard.type("oars")
    tab, has_warned = reopen_page(tab)
    assert has_warned
    expect(tab.locator("main")).to_contain_text("Bring the oars please.")
    expect(tab.locator("main")).to_contain_text("leaves")

    tab.get_by_text("Discard edits").click()
    assert read_storage(tab) == ""
    get_word(tab, "tickets").dblclick()
    press_keys(tab, "x", "Escape")
    assert read_storage(tab) == ""
    tab, has_warned = reopen_page(tab)
    assert not has_warned
    assert save_transcript(tab) == TALK


def test_two_tabs_of_one_page_keep_edits_of_both(open_page):
    first_tab = open_page()
    second_tab = first_tab.context.new_page()
    second_tab.goto(first_tab.url)
    replace_word(first_tab, "leads", "leaves")
    expect(second_tab.locator("main")).to_contain_text("leaves")
    replace_word(second_tab, "tickets", "oars")
    expect(first_tab.locator("main")).to_contain_text("oars")
    expect(first_tab.locator("main")).to_contain_text("leaves")


def test_stored_draft_expires_only_after_it_was_saved(open_page):
    tab = open_page()
    tab.on("dialog", lambda dialog: dialog.accept())
    replace_word(tab, "leads", "leaves")
    tab.wait_for_function("() => localStorage.length")
    tab.clock.set_system_time("2100-01-01")
    tab.reload()
    expect(tab.locator("main")).to_contain_text("leaves")
    save_transcript(tab)
    tab.wait_for_function("() => Object.values(localStorage)[0].includes('expiresAt')")
    tab.clock.set_system_time("2100-01-09")
    open_page(CALL)
    assert read_storage(tab) == ""


def test_saved_json_opens_by_drop_and_by_render_with_its_checked_items(open_page, tmp_path):
    tab = open_page()
    replace_word(tab, "tickets", "oars")
    press_keys(tab, "Enter", "Enter", "Enter")
    saved = save_transcript(tab)
    assert [item.checked for item in [*saved.review, *saved.left_out]] == [True, True, False, False]
    tab.get_by_text("Discard edits").click()

    path = tmp_path / "talk (1).json"
    for content, message in [
        ("{", "not a transcript"),
        (json.dumps(json.loads(TALK.to_json()) | {"review": [{}]}), "each entry of review"),
        (CALL.to_json(), "another recording"),
        (saved.to_json(), "Opened talk (1).json"),
    ]:
        path.write_text(content, encoding="utf-8")
        drop_file(tab, path)
        expect(tab.locator("#file-notice")).to_contain_text(message)
    assert save_transcript(tab) == saved
    open_page(saved)
    expect(tab.locator("#progress-text")).to_have_text("2 of 4 done")


def test_opening_json_over_unsaved_edits_needs_confirmation(open_page, tmp_path):
    tab, path = open_page(), tmp_path / "older.json"
    path.write_text(TALK.to_json(), encoding="utf-8")
    replace_word(tab, "tickets", "oars")
    drop_file(tab, path)
    expect(tab.locator("#file-notice")).to_contain_text("replaces your unsaved edits")
    expect(tab.locator("body")).to_contain_text("oars", use_inner_text=True)
    tab.get_by_text("Open it anyway").click()
    expect(tab.locator("body")).not_to_contain_text("oars", use_inner_text=True)


def test_second_save_overwrites_selected_file_and_cancel_saves_nothing(open_page):
    tab = open_page()
    tab.evaluate(FAKE_SAVE_DIALOG)
    replace_word(tab, "leads", "leaves")
    press_keys(tab, "Control+s")
    expect(tab.locator("#file-notice")).to_contain_text("Not saved.")
    expect(tab.locator("#save")).to_contain_class("unsaved")
    for old_text, new_text in [("tickets", "oars"), ("Bring", "Take")]:
        replace_word(tab, old_text, new_text)
        tab.get_by_text("Save JSON").click()
        expect(tab.locator("#file-notice")).to_contain_text("Saved talk.json.")
    assert tab.evaluate("dialogCount") == 2
    assert Transcript.from_json(tab.evaluate("fileContent")).text.endswith("Take the oars please.")
    tab.get_by_text("Discard edits").click()
    press_keys(tab, "Control+s")
    assert tab.evaluate("dialogCount") == 3


@pytest.mark.parametrize("new_text", ["Hello, here.", ""])
def test_deleted_word_is_absent_from_saved_json_and_its_page(open_page, new_text):
    segments = [replace(CALL.segments[0], tokens=[987654]), CALL.segments[1]]
    settings = CALL.settings | {"hotwords": ["Smithers", "pier"], "initial_prompt": "Mr Smithers"}
    tab = open_page(replace(CALL, segments=segments, settings=settings))
    get_word(tab, "Smithers").dblclick()
    replace_input(tab, f"{new_text}\n")
    document = save_json(tab)
    result = Transcript.from_json(document)
    for text in (document, render(result, "html")):
        assert "Smithers" not in text
        assert "987654" not in text
    assert result.left_out[-1].text.strip() == new_text
    assert result.settings["hotwords"] == ["pier"]


def test_left_out_text_can_be_deleted(open_page):
    tab = open_page()
    press_keys(tab, "j", "j", "Delete")
    assert save_transcript(tab).left_out[0] == replace(TALK.left_out[0], text="", checked=True)


def test_page_has_directory_of_recording_only_if_it_links_to_it(tmp_path):
    (tmp_path / "private").mkdir()
    path = write_recording(tmp_path / "private/talk.wav", "pcm_s16le")
    options = {"recording": path, "folder": tmp_path}
    assert "private" not in render(TALK, "html", **options)
    assert "private/talk.wav" in render(TALK, "html", audio="link", **options)


# Playback


def test_click_on_word_or_timeline_seeks(open_page, recording):
    tab = open_page(recording=recording, audio="link")
    assert measure_playback_start(tab, get_word(tab, "tickets").click) == pytest.approx(10.6)
    expect(tab.locator(".row.current")).to_contain_text("Bring the tickets")
    tab.evaluate("player.pause()")
    seek_to(tab, 7, duration=14)
    assert tab.evaluate("player.currentTime") == pytest.approx(7, abs=0.05)
    expect(tab.locator("#player-notice")).to_be_hidden()
    expect(tab.get_by_text("This page contains the audio")).to_be_hidden()


def test_page_announces_and_plays_embedded_audio_of_range(open_page, recording):
    transcript = replace(TALK, segments=TALK.segments[1:], settings={"start": 8.0})
    tab = open_page(transcript, recording=recording)
    expect(tab.get_by_text("This page contains the audio")).to_be_visible()
    assert measure_playback_start(tab, get_word(tab, "tickets").click) == pytest.approx(10.6 - 8)
    assert tab.evaluate("player.duration") == pytest.approx(6, abs=0.1)


def test_linking_page_tries_own_directory_and_then_asks(open_page, recording, tmp_path):
    tab = open_page(recording=recording, audio="link")
    notice = tab.locator("#player-notice")
    moved_path = shutil.move(recording, tmp_path / "out")
    tab.reload()
    assert measure_playback_start(tab, get_word(tab, "ferry").click) == pytest.approx(1.3)
    os.unlink(moved_path)
    tab.reload()
    expect(notice).to_contain_text(f"{recording.name} has moved")
    drop_file(tab, write_recording(tmp_path / "other.wav", "pcm_s16le", seconds=3))
    expect(notice).to_contain_text("ends at 00:03, before the transcript")
    with tab.expect_file_chooser() as chooser:
        tab.get_by_text("Choose the recording").click()
    chooser.value.set_files(write_recording(recording, "pcm_s16le"))
    expect(notice).to_be_hidden()
    assert measure_playback_start(tab, get_word(tab, "ferry").click) == pytest.approx(1.3)


def test_dropping_another_recording_needs_confirmation(open_page, recording, tmp_path):
    tab = open_page(recording=recording, audio="link")
    drop_file(tab, write_recording(tmp_path / "other.wav", "pcm_s16le", seconds=20))
    expect(tab.locator("#player-notice")).to_contain_text("other.wav is not the recording")
    expect(tab.locator("#player")).to_have_js_property("duration", 14)
    tab.get_by_text("Play it anyway").click()
    expect(tab.locator("#player-notice")).to_contain_text("ends at 00:20, after the transcript")


def test_video_with_unplayable_audio_follows_embedded_audio(open_page, tmp_path):
    tab = open_page(recording=write_recording(tmp_path / "a.mkv", "ac3", video_codec="libvpx"))
    assert measure_playback_start(tab, get_word(tab, "tickets").click) == pytest.approx(10.6)
    expect(tab.locator("#muted-video")).to_be_visible()
    tab.evaluate("player.pause()")
    seek_to(tab, 7, duration=14)
    tab.wait_for_function("() => Math.abs(window['muted-video'].currentTime - 7) < 0.3")
    assert tab.evaluate("player.src").startswith("blob:")


def test_parent_page_can_post_recording_to_sandboxed_frame(page, recording):  # noqa: F811
    page.set_content('<input type="file"><iframe sandbox="allow-scripts" height="700" width="999">')
    page.set_input_files("input", recording)
    page.evaluate(
        """(srcdoc) => {
            const [input, frame] = document.body.children;
            const [recording] = input.files;
            frame.onload = () => frame.contentWindow.postMessage({ recording }, "*");
            frame.srcdoc = srcdoc;
        }""",
        render(TALK, "html"),
    )
    expect(page.frame_locator("iframe").locator("#player")).to_have_js_property("duration", 14)


@pytest.mark.parametrize(
    ("name", "codecs", "options", "expected"),
    [
        ("a.m4a", ["aac"], {}, True),
        ("a.webm", ["libopus"], {"video_codec": "libvpx"}, True),
        ("a.mp3", ["libmp3lame"], {}, True),
        ("vbr.mp3", ["libmp3lame"], {"options": {"abr": "1", "b": "64000"}}, False),
        ("tracks.mp4", ["aac", "aac"], {}, False),
        ("a.mp4", ["aac"], {"video_codec": "mpeg4"}, False),
        ("a.mkv", ["libopus"], {}, False),
        ("a.ts", ["aac"], {}, False),
        ("a.wav", ["pcm_mulaw"], {}, False),
    ],
)
def test_probe_media_reports_whether_browsers_play_format(
    tmp_path, name, codecs, options, expected
):
    path = write_recording(tmp_path / name, *codecs, seconds=3, **options)
    assert probe_media(path).is_playable == expected


def test_auto_mode_embeds_only_short_recording(recording, caplog):
    def embeds_audio(transcript, **options):
        return '"copy"' in render(transcript, "html", recording=recording, **options)

    assert embeds_audio(TALK)
    assert not embeds_audio(replace(TALK, duration=3600.0))
    assert not caplog.text
    assert embeds_audio(replace(TALK, duration=3600.0), audio="embed")
    assert "ends at 14 s, and the transcript at 3600 s" in caplog.text
    assert render(TALK, "html", recording=recording) == render(TALK, "html", recording=recording)
    with pytest.raises(OptionError):
        embeds_audio(TALK, audio="yes")


def test_pipe_or_missing_recording_gives_page_without_audio(tmp_path, caplog):
    os.mkfifo(tmp_path / "pipe")
    assert render(TALK, "html", recording=tmp_path / "pipe") == render(TALK, "html")
    assert render(TALK, "html", recording=tmp_path / "missing.wav") == render(TALK, "html")
    assert "no such file" in caplog.text
