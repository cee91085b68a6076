"""Manifests in JSON Lines, CSV and TSV, read as `--data` reads them."""

import json

import pytest

from earwitness import FileError
from earwitness.evaluation.datasets import read_datasets
from earwitness.manifest import read_recordings

from helpers.labeled_data import write_files


@pytest.fixture(autouse=True)
def create_audio_files(tmp_path):
    write_files(tmp_path, dict.fromkeys(["a.wav", "b.wav", "sub/c.wav"], ""))


def read_clips(path, held_out=True, limit=None):
    (dataset,) = read_datasets([path], held_out, limit)
    return [(clip.audio.name, clip.text, clip.language) for clip in dataset.clips]


ROWS = [("a.wav", "Sí, así; es", "es"), ("b.wav", "", None), ("sub/c.wav", None, "en")]
JSON_LINES = [
    json.dumps(dict(zip(("audio", "text", "language"), row, strict=True))) for row in ROWS
]
PLAIN_CSV = (
    'audio,text,kind,language\na.wav,"Sí, así; es",speech,es\n'
    "b.wav,,non-speech,\nsub/c.wav,,speech,en\n"
)
SPREADSHEET_CSV = (
    '\ufeffMy clips;;;;\r\n;;;;\r\nKind; Audio ;TEXT;Language;\r\n;a.wav;"Sí, así; es";es-ES;\r\n'
    ";;;;\r\nNon Speech;b.wav\r\nSpeech;sub\\c.wav; ;EN;\r\n\r\n"
)
TSV_PREFIX = "audio\ttext\tkind\tlanguage\na.wav\tSí, así; es\t\tes\nb.wav\t\tnon_speech\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.jsonl", "\n".join(JSON_LINES)),
        ("m.jsonl", "\ufeff" + "\r\n\r\n".join(JSON_LINES)),
        ("m.csv", PLAIN_CSV),
        ("M.CSV", SPREADSHEET_CSV),
        ("m.tsv", TSV_PREFIX + "sub/c.wav\t\tspeech\ten"),
    ],
)
def test_manifest_yields_same_clips_in_every_format(tmp_path, name, content):
    assert read_clips(write_files(tmp_path, {name: content})) == [
        (row[0][-5:], *row[1:]) for row in ROWS
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("m.csv", "audio,text\na.wav,hi\n\nb.wav,\n", "line 4: `text` is blank.*`kind`"),
        ("m.csv", 'audio,text\na.wav,"two\nlines"\ngone.wav,hi\n', "line 4: no file .*gone.wav"),
        ("m.csv", "\naudio;words\na.wav;hi\n", "line 2: no column `text`"),
        ("m.csv", "file,text\na.wav,hi\n", "no column `audio`"),
        ("m.csv", "audio,text\na.wav,well, then\n", "line 2: too many cells"),
        ("m.csv", "audio,text,\na.wav,well, then\n", "line 2: too many cells"),
        ("m.csv", 'audio,text\na.wav,"open\nb.wav,hi\n', "line 2: .*quotes"),
        ("m.csv", "audio,text,kind\na.wav,hi,non-speech\n", "line 2: `kind` is non-speech"),
        ("m.csv", "audio,text,kind\na.wav,,music\n", "line 2: `kind` must be .*'music'"),
        ("m.tsv", 'audio\ttext\na.wav\t"Hello\nb.wav\t"Go on\n', "line 2: .*quotes"),
        (
            "m.csv",
            "audio,text,language\na.wav,hi,Elvish\n",
            "line 2: `language` must be .*'Elvish'",
        ),
        ("m.csv", "audio,text\n", "contains no clips"),
        ("m.csv", PLAIN_CSV.encode("cp1252"), "not UTF-8"),
        ("m.jsonl", f'{JSON_LINES[0]}\n{{"audio": "a.wav"}}', "line 2: no `text`"),
        ("m.jsonl", '{"audio": "a.wav", "text": 7}', "line 1: `text` must be a string, got 7"),
        ("m.jsonl", '{"audio": "a.wav", "text": " "}', "line 1: `text` is only whitespace"),
        ("m.jsonl", f"{JSON_LINES[0]}\n{{", "line 2: not JSON"),
    ],
)
def test_invalid_manifest_error_names_cause_and_line(tmp_path, name, content, expected_error):
    with pytest.raises(FileError, match=expected_error):
        read_clips(write_files(tmp_path, {name: content}))


def test_delimiter_comes_from_header_and_english_from_all_references(tmp_path):
    table = 'audio;text\na.wav;video, audio, and text\nb.wav;He said, "stop\nb.wav;null\n'
    assert [text for _, text, _ in read_clips(write_files(tmp_path, {"m.csv": table}))][1:] == [
        'He said, "stop',
        None,
    ]
    german = write_files(
        tmp_path, {"de.csv": "audio;text\na.wav;Ich bin um acht da\nb.wav;Grüß dich\n"}
    )
    datasets = read_datasets([german.with_name("m.csv"), german], held_out=True)
    assert [{c.is_english for c in dataset.clips} for dataset in datasets] == [{True}, {False}]


def test_manifest_accepts_language_names_a_lang_column_and_home_paths(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "sub"))
    manifest = write_files(
        tmp_path, {"m.csv": "audio,text,lang\n~/c.wav,hi,English\na.wav,hallo,ger\n"}
    )
    assert read_clips(manifest) == [("c.wav", "hi", "en"), ("a.wav", "hallo", "de")]


@pytest.mark.parametrize(
    ("value", "clip_count"), [("false", 1), (False, 1), ("true", 0), (True, 0)]
)
def test_json_lines_parse_may_contain_voices_like_a_table(tmp_path, value, clip_count):
    row = {"audio": "a.wav", "text": "", "may_contain_voices": value}
    assert len(read_clips(write_files(tmp_path, {"m.jsonl": json.dumps(row)}))) == clip_count


def test_manifest_keeps_the_chinese_script_for_transcription(tmp_path):
    manifest = write_files(
        tmp_path, {"m.csv": "audio,text,language\na.wav,你好,zh-TW\nb.wav,你好,zh-CN\n"}
    )
    assert [language for _, language in read_recordings(manifest)] == ["zh-Hant", "zh"]
    assert [language for *_, language in read_clips(manifest)] == ["zh", "zh"]
