"""Subtitle rules, checked on the rendered files with independent parsers."""

import io
import re
import unicodedata
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import ass
import av
import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from earwitness import OptionError, Segment, SubtitleLayout, Transcript, Word, render
from earwitness.formats.plain_text import to_single_line
from earwitness.formats.render import SUBTITLE_FORMATS

from helpers.transcripts import PROSE, UNSPACED, make_long_transcript, make_segment

DEFAULT_WIDTHS = {"zh": 16, "ja": 13, "th": 35}
MARKUP = [
    "-->",
    "\n\n",
    "<i>",
    "</u>",
    r"{\an8}",
    r"{\p1}",
    r"a\Nb",
    r"\h",
    "&amp;",
    "\x1b[2J",
    "7",
]
SPECIAL_WORDS = [*MARKUP, "?", "«", "♪", "x" * 50, "naïve", "你好", "。", "\u2028", "NOTE", "\r"]
VOCABULARY = " ".join(PROSE).split()


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def parse_cues(transcript, format="srt", **layout):
    text = render(transcript, format, SubtitleLayout(**layout))
    if format == "srt":
        rows = [(cue.start, cue.end, cue.content.split("\n")) for cue in srt.parse(text)]
    elif format == "ass":
        rows = [
            (cue.start, cue.end, cue.text.split(r"\N")) for cue in ass.parse_string(text).events
        ]
    else:
        rows = [
            (
                *(srt.srt_timestamp_to_timedelta(time) for time in (cue.start, cue.end)),
                cue.text.split("\n"),
            )
            for cue in webvtt.from_string(text)
        ]
    return [Cue(start.total_seconds(), end.total_seconds(), lines) for start, end, lines in rows]


def get_cue_lines(*segments, **layout):
    return [cue.lines for cue in parse_cues(Transcript(list(segments)), **layout)]


def normalize_characters(text):
    """Remove spaces, and convert full-width characters to their ASCII forms."""
    return unicodedata.normalize("NFKC", to_single_line(text).replace(" ", ""))


def measure_width(line):
    return sum(unicodedata.category(character) != "Mn" for character in line)


@st.composite
def speaker_segments(draw, vocabulary=VOCABULARY, is_malformed=False, speaker=None):
    """Draw one speaker's segments. Malformed words can be empty, unordered or a minute long."""
    lengths = [0, 0.001, 0.3, 0.3, 9, 65] if is_malformed else [0.08, 0.2, 0.3, 0.55, 1.1]
    gaps = [-9, -0.2, 0, 0, 0, 0, 0.0004, 2] if is_malformed else [0] * 8 + [0.1, 0.6, 1.4, 1.6, 30]
    rows = st.tuples(*map(st.sampled_from, (vocabulary, lengths, gaps)))
    seconds, segments = (
        draw(st.sampled_from([0, 59.9996, 35_990, 90_000] if is_malformed else [0, 2])),
        [],
    )
    for sentence in draw(st.lists(st.lists(rows, min_size=1, max_size=25), min_size=1, max_size=3)):
        words = []
        for text, length, gap in sentence:
            start = max(seconds + gap, 0 if words or not segments else segments[-1].start)
            words.append(Word(f" {text}", start, seconds := start + length, 0.9))
        text, end = "".join(word.word for word in words), max(word.end for word in words)
        segments.append(Segment(words[0].start, end, text, "en", words, speaker=speaker))
    return segments


def make_transcript(segments, tail=5.0):
    return Transcript(segments, duration=max(segment.end for segment in segments) + tail)


layouts = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "max_line_width": st.integers(1, 80),
        "max_line_count": st.integers(1, 4),
        "max_cue_words": st.integers(1, 9),
        "max_cue_seconds": st.sampled_from([2, 3.333, 20]),
        "min_cue_seconds": st.sampled_from([0, 2]),
        "max_pause": st.sampled_from([0, 0.5, 4]),
        "linger": st.sampled_from([0, 1]),
    },
)


def assert_within_limits(cues, transcript, layout):
    limits = SubtitleLayout(**layout)
    end_seconds = max(transcript.duration + 0.005, 0.01 * len(cues))
    for cue, next_start in zip(cues, [*(cue.start for cue in cues[1:]), end_seconds], strict=False):
        assert 0 <= cue.start < cue.end <= next_start
        assert cue.end - cue.start <= limits.max_cue_seconds + 1e-6
        assert cue.end - cue.start >= limits.min_cue_seconds - 1e-6 or next_start - cue.end < 0.016
        assert 1 <= len(cue.lines) <= limits.max_line_count
        for line in cue.lines:
            assert line == line.strip() != ""


@given(
    speaker_segments(VOCABULARY + SPECIAL_WORDS * 4, is_malformed=True),
    st.sampled_from([0.01, 5]),
    layouts,
)
def test_invalid_word_times_and_markup_give_equal_valid_cues_in_every_format(
    segments, tail, layout
):
    transcript = make_transcript(segments, tail)
    cues = parse_cues(transcript, **layout)
    assert_within_limits(cues, transcript, layout)
    assert normalize_characters(
        "".join("".join(cue.lines) for cue in cues)
    ) == normalize_characters(transcript.text)
    for line in (line for cue in cues for line in cue.lines):
        assert not re.search(r"[<>{}\\]", line)
        assert len(line) <= layout.get("max_line_width", 42) or " " not in line
    for format in ("vtt", "ass"):
        others = parse_cues(transcript, format, **layout)
        for cue, other in zip(cues, others, strict=True):
            assert cue[:2] == other[:2]
            assert list(map(normalize_characters, cue.lines)) == list(
                map(normalize_characters, other.lines)
            )
            assert not re.search(r"[{}\\]", "".join(other.lines))


@given(speaker_segments(), layouts)
def test_cues_match_word_times_and_span_no_long_pause(segments, layout):
    transcript, limits = make_transcript(segments), SubtitleLayout(**layout)
    cues, words = parse_cues(transcript, **layout), iter(transcript.words)
    assert_within_limits(cues, transcript, layout)
    for cue in cues:
        texts = " ".join(cue.lines).split()
        cue_words = [next(words) for _ in texts]
        assert texts == [word.word.strip() for word in cue_words]
        assert len(cue_words) <= layout.get("max_cue_words", 99)
        assert cue.start == pytest.approx(cue_words[0].start)
        latest = max(cue_words[-1].end + limits.linger, cue.start + limits.min_cue_seconds + 0.01)
        assert cue_words[-1].end - 1e-6 <= cue.end <= latest + 1e-6
        assert all(b.start - a.end <= limits.max_pause + 1e-6 for a, b in pairwise(cue_words))
    assert next(words, None) is None


@given(st.lists(st.sampled_from(VOCABULARY), min_size=2, max_size=60), st.floats(0.15, 0.7))
def test_sentence_has_balanced_lines_and_no_orphan(words, pace):
    words = [word.lower().strip(".?") for word in words]
    for lines in get_cue_lines(make_segment(" ".join(words) + ".", pace=pace)):
        assert len(" ".join(lines).split()) > 1
        assert (len(lines) == 1) == (len(" ".join(lines)) <= 42)
        assert min(map(len, lines)) >= 0.4 * max(map(len, lines))
        assert all(" " in line for line in lines)


@given(*[st.lists(st.sampled_from(["seals", "rocks", "wind", "pier"]), min_size=6, max_size=7)] * 2)
def test_line_breaks_at_comma_near_middle(first, second):
    first, second = " ".join(first) + ",", " ".join(second) + "."
    assert [line for cue in get_cue_lines(make_segment(f"{first} {second}")) for line in cue] == [
        first,
        second,
    ]


def test_prose_breaks_at_clause_boundaries():
    assert get_cue_lines(
        make_segment(PROSE[0]), make_segment(PROSE[4], 5), make_segment(PROSE[6], 12)
    ) == [
        ["The ferry leaves at half past seven,"],
        ["so please be on the pier", "ten minutes early."],
        ["I will bring them,", "along with a flask of coffee"],
        ["and the map that Dr. Hale lent us in May."],
        ["We saw seals on the rocks the last time"],
        ["but they slid into the water", "as soon as the engine started"],
    ]


def test_short_sentence_joins_next_cue_if_time_is_too_short():
    assert get_cue_lines(make_segment("No."), make_segment("Thank you.", 0.3)) == [
        ["No. Thank you."]
    ]
    assert get_cue_lines(make_segment("No."), make_segment("Thank you so much.", 1.5)) == [
        ["No."],
        ["Thank you so much."],
    ]


def test_last_cue_starts_early_to_end_with_recording():
    assert parse_cues(Transcript([make_segment("Bye.", 9.7)], duration=10.0)) == [
        (9.16, 10, ["Bye."])
    ]


def test_french_punctuation_stays_with_its_word():
    lines = get_cue_lines(
        make_segment("Il dit : « Quoi ? » et part !", language="fr"), max_cue_words=1
    )
    assert lines == [["Il"], ["dit :"], ["« Quoi ? »"], ["et"], ["part !"]]


@given(st.sampled_from(list(UNSPACED)), st.none() | st.integers(9, 30), st.booleans(), st.data())
def test_unspaced_scripts_keep_their_line_width_and_break_rules(
    language, line_width, punctuated, data
):
    default_width, text = DEFAULT_WIDTHS[language], UNSPACED[language]
    text = (text if punctuated else re.sub("[，、。《》「」]", "", text)) * 2
    segment = make_segment(text, pace=0.15, language=language)
    index = data.draw(
        st.integers(1, len(segment.words) - 1), label="a long pause comes before word"
    )
    delayed_words = [
        replace(word, start=word.start + 3, end=word.end + 3) for word in segment.words[index:]
    ]
    transcript = make_transcript(
        [replace(segment, words=segment.words[:index] + delayed_words, end=delayed_words[-1].end)]
    )
    cues = parse_cues(transcript, max_line_width=line_width)
    assert_within_limits(cues, transcript, {})
    assert not any(cue.start < delayed_words[0].start - 1 < cue.end for cue in cues)
    lines = [line for cue in cues for line in cue.lines]
    assert re.fullmatch(" ?".join(map(re.escape, lines)), text)
    assert sum("YouTube" in line for line in lines) == 2
    for line in lines:
        assert measure_width(line) <= (line_width or default_width)
        assert line[0] not in "，、。》」ーっょュๆะา"
        assert unicodedata.category(line[0]) != "Mn"
        assert line[-1] not in "《「เแโใไ"


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("zh", "天气 附近 公园 散步 视频"),
        ("ja", "天気が 公園で ニュース"),
        ("th", "อากาศ สาธารณะ บ้าน ความ"),
    ],
)
def test_unspaced_scripts_break_between_words(language, words):
    segment = make_segment(UNSPACED[language], pace=0.15, language=language)
    for line_width in range(10, 20):
        text = "\n".join(map("\n".join, get_cue_lines(segment, max_line_width=line_width)))
        assert all(word in text for word in words.split())


def test_chinese_breaks_at_any_comma_and_not_within_title():
    assert get_cue_lines(make_segment(UNSPACED["zh"], language="zh", pace=0.15))[1][1].startswith(
        "《新视频》"
    )
    segment = make_segment("今天天氣非常好,我們去附近的公園散步", language="zh", pace=0.15)
    assert get_cue_lines(segment) == [["今天天氣非常好,", "我們去附近的公園散步"]]


def test_unpunctuated_japanese_sentence_is_not_joined_to_next():
    first = make_segment("短い時間で、この仕事をやらなければなりません", pace=0.2, language="ja")
    second = make_segment("どうしてですか?", first.end + 0.8, pace=0.2, language="ja")
    assert get_cue_lines(first, second)[-1] == [second.text]


@pytest.mark.parametrize(
    ("language", "line_width"), [("zh", None), ("ja", None), ("ja", 8), ("en", 14)]
)
def test_shortened_labels_remain_distinct(language, line_width):
    text = UNSPACED.get(language, PROSE[0])
    turns = [make_segment(text, 30 * index, 0.2, language, f"Speaker {index}") for index in (1, 2)]
    labels = {cue[0].split(": ")[0] for cue in get_cue_lines(*turns, max_line_width=line_width)}
    assert sorted(label[-1] for label in labels) == ["1", "2"]
    assert line_width or labels == {"Speaker 1", "Speaker 2"}


def test_label_causes_no_break_within_phrase():
    segment = make_segment("明日はリハーサルスタジオで歌の練習をします", 0, 0.2, "ja", "Speaker 1")
    assert any("リハーサルスタジオで" in line for cue in get_cue_lines(segment) for line in cue)


def test_line_width_depends_on_script_and_not_on_spoken_language():
    segment = replace(make_segment(PROSE[3]), language="ja")
    assert get_cue_lines(segment) == [[PROSE[3]]]


@given(speaker_segments(speaker="Ann"), speaker_segments(speaker="Bo"), st.booleans(), layouts)
def test_overlapping_speakers_keep_their_words_and_their_names(ann, bo, labels, layout):
    transcript = make_transcript(sorted(ann + bo, key=lambda segment: segment.start))
    layout = layout | {"speaker_labels": labels, "max_line_width": 32}
    cues = parse_cues(transcript, **layout)
    assert_within_limits(cues, transcript, layout)
    assert all(len(line) <= 32 for cue in cues for line in cue.lines)
    voices = re.findall(
        r"<v (\w+)>(.*?)</v>", render(transcript, "vtt", SubtitleLayout(**layout)), re.S
    )
    for name, segments in [("Ann", ann), ("Bo", bo)]:
        texts = [text for speaker, text in voices if speaker == name]
        assert all(text.startswith(f"{name}: ") == labels for text in texts)
        words = " ".join(re.sub(r"^(\w+:|-) ", "", text) for text in texts).split()
        assert words == "".join(segment.text for segment in segments).split()


def test_simultaneous_speakers_appear_in_one_cue():
    turns = make_segment(PROSE[0], speaker="Ann"), make_segment("No.", 1, speaker="Bo")
    assert get_cue_lines(*turns)[0] == ["Ann: The ferry leaves at half past seven,", "Bo: No."]
    assert get_cue_lines(*turns, speaker_labels=False)[0][1] == "- No."


@pytest.mark.parametrize("name", ["Hale, Ann", "<b>A</b>", r"{\an8}", "A\n\nB --> C", "A" * 99])
def test_markup_in_speaker_name_cannot_break_cue(name):
    transcript = Transcript([make_segment("Yes.", speaker=name)])
    for format in SUBTITLE_FORMATS:
        ((_, _, [line]),) = parse_cues(transcript, format)
        assert normalize_characters(line).startswith(normalize_characters(name)[:20])
        assert line.endswith(": Yes.")
        assert len(line) <= 42
    (event,) = ass.parse_string(render(transcript, "ass")).events
    assert normalize_characters(event.name) == normalize_characters(name)


@given(speaker_segments(), st.sampled_from(["srt", "ass"]))
def test_highlighting_underlines_each_word_from_its_start(segments, format):
    transcript = make_transcript(segments)
    events, cues = (
        parse_cues(transcript, format, highlight_words=True),
        parse_cues(transcript, format),
    )
    for event, word in zip(events, transcript.words, strict=True):
        before, underlined, after = re.split(r"</?u>|\{\\u[01]\}", "\n".join(event.lines))
        assert (underlined, event.start) == (word.word.strip(), pytest.approx(word.start))
        (cue,) = (cue for cue in cues if cue.start <= event.start < event.end <= cue.end)
        assert before + underlined + after == "\n".join(cue.lines)


def test_edited_segment_text_overrides_its_words():
    segment = replace(
        make_segment("The ferry leads at seven."), text="The ferry always leaves at seven."
    )
    cues = parse_cues(Transcript([segment]), max_cue_words=1)
    assert [cue.lines[0] for cue in cues] == segment.text.split()
    assert (cues[1].start, cues[-1].start) == (0.3, 1.2)
    cues = parse_cues(Transcript([Segment(10, 22, PROSE[2], "en")]))
    assert " ".join(" ".join(cue.lines) for cue in cues) == PROSE[2]
    assert (cues[0].start, cues[-1].end) == (10, 22.5)


@pytest.mark.parametrize("format", SUBTITLE_FORMATS)
def test_ffmpeg_reads_every_cue_also_after_ten_hours(format):
    transcript = Transcript(
        [*make_long_transcript(0.05).segments, make_segment("At last.", 25 * 3600)]
    )
    with av.open(io.BytesIO(render(transcript, format).encode())) as container:
        starts = [float(p.pts * p.time_base) for p in container.demux() if p.size]
    assert starts == [cue.start for cue in parse_cues(transcript)]
    assert starts[-1] == 25 * 3600


@pytest.mark.parametrize("format", SUBTITLE_FORMATS)
def test_empty_transcript_gives_valid_file_without_cues(format):
    assert parse_cues(Transcript(duration=5.0), format) == []


@pytest.mark.parametrize(
    "layout",
    [{"max_line_width": 0}, {"max_line_count": None}, {"linger": -1}, {"max_cue_seconds": 0.5}],
)
def test_invalid_layout_error_names_the_field(layout):
    with pytest.raises(OptionError, match=next(iter(layout))):
        SubtitleLayout(**layout)


@pytest.mark.parametrize(
    ("format", "expected"), [("srt", "150:00:00,000"), ("vtt", "150:00:00.000")]
)
def test_cue_times_can_exceed_100_hours(format, expected):
    transcript = Transcript([make_segment("Still here.", start=150 * 3600)], duration=151 * 3600)
    assert f"{expected} --> 150:00:01" in render(transcript, format)


def test_vtt_cues_stay_in_order_across_100_hours():
    segments = [
        make_segment("Before.", start=100 * 3600 - 60),
        make_segment("After.", start=100 * 3600 + 60),
    ]
    text = render(Transcript(segments, duration=101 * 3600), "vtt")
    assert text.index("99:59:00") < text.index("100:01:00")


def test_cue_follows_an_edited_segment_start_and_end():
    segment = replace(make_segment("Please move me.", start=3.6), start=20.0, end=24.0)
    assert "00:00:20,000 --> 00:00:24," in render(Transcript([segment], duration=60), "srt")
