"""The decoder's context: hotwords, the initial prompt, and the choice of Chinese script."""

import pytest

from earwitness.asr.options import TranscribeOptions
from earwitness.models.whisper.prompt import PromptContext
from earwitness.text.languages import get_language_code, is_traditional_chinese

from helpers.audio import load_clip, make_silence

MAX_TOKENS = 223
MANY_HOTWORDS = tuple(f"term{index}x" for index in range(100))
LONG_PROMPT = " ".join(["word"] * 300)


@pytest.fixture(scope="module")
def tokenizer(model):
    return model("tiny").tokenizer


@pytest.mark.parametrize("tag", ["zh-TW", "zh_hk", "ZH-MO", "zh-Hant", "zh-Hant-CN", "cmn-Hant"])
def test_is_traditional_chinese_accepts_script_and_region_subtags(tag):
    assert is_traditional_chinese(tag)
    assert get_language_code(tag) == "zh"


@pytest.mark.parametrize("tag", ["zh", "Chinese", "zh-CN", "zh-Hans-HK", "en-HK", "tw", ""])
def test_is_traditional_chinese_rejects_other_tags(tag):
    assert not is_traditional_chinese(tag)


@pytest.mark.parametrize(
    ("guard", "options"),
    [
        ("auto", {}),
        ("auto", {"hotwords": "Grafana, Zurich"}),
        ("auto", {"initial_prompt": "A talk about languages."}),
        ("off", {}),
    ],
)
def test_traditional_language_tag_gives_traditional_characters(transcriber, guard, options):
    transcript = transcriber(guard=guard).transcribe(
        load_clip("mandarin"), language="zh-TW", **options
    )
    assert "學習" in transcript.text
    assert (transcript.language, transcript.settings["language"]) == ("zh", "zh-Hant")


@pytest.mark.parametrize(
    ("options", "language", "expected"),
    [
        (TranscribeOptions(("zh",)), "zh", " 这段录音，已经转写为简体汉字。"),
        (TranscribeOptions(("zh",), hotwords=("Zurich",)), "zh", " Zurich."),
        (TranscribeOptions(("zh", "en"), traditional_chinese=True), "en", ""),
        (TranscribeOptions(("zh",), translate=True, traditional_chinese=True), "zh", ""),
    ],
)
def test_context_has_a_script_sample_only_where_it_applies(tokenizer, options, language, expected):
    tokens = PromptContext(tokenizer, options, MAX_TOKENS).get_tokens(language, True)
    assert tokenizer.decode(tokens) == expected


@pytest.mark.parametrize("traditional", [False, True])
def test_truncated_context_keeps_the_first_hotwords_and_fills_the_limit(tokenizer, traditional):
    options = TranscribeOptions(
        ("zh",), False, LONG_PROMPT, MANY_HOTWORDS, traditional_chinese=traditional
    )
    tokens = PromptContext(tokenizer, options, MAX_TOKENS).get_tokens("zh", True)
    assert len(tokens) == MAX_TOKENS
    assert tokenizer.decode(tokens).startswith(" term0x, term1x")
    assert tokenizer.decode(tokens).endswith("繁體漢字。" if traditional else " word")


@pytest.mark.filterwarnings("error::UserWarning")
def test_truncation_is_in_the_notes_of_each_transcript_of_that_request_only(transcriber):
    tiny = transcriber("tiny")
    request = {"initial_prompt": LONG_PROMPT, "hotwords": MANY_HOTWORDS}
    first, second = tiny.transcribe_many([make_silence(1), make_silence(1)], **request)
    assert first.notes == second.notes
    hotword_note, prompt_note = first.notes
    assert "hotwords are used" in hotword_note
    assert "term" not in hotword_note  # deleting a term in the review page must remove it
    assert "prompt's first" in prompt_note
    assert tiny.transcribe(make_silence(1), initial_prompt="Hello.").notes == []
