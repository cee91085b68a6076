"""Convert a transcript to OpenAI's response bodies and stream events."""

import json
import math
from pathlib import PurePath

from earwitness.formats.render import render
from earwitness.server.schemas import TranscriptionForm
from earwitness.server.uploads import to_audio_source
from earwitness.text.languages import ISO_639_CODES, LANGUAGE_NAMES, get_language_code
from earwitness.transcript import Passage, Progress, Transcript

type JsonObject = dict[str, object]

MEDIA_TYPES = {
    "json": "application/json",
    "verbose_json": "application/json",
    "text": "text/plain",
    "srt": "text/plain",
    "vtt": "text/vtt",
    "html": "text/html",
}
MIN_WORD_PROBABILITY = 1e-4  # the resolution of `Word.probability`, which can round to 0


def build_body(form: TranscriptionForm, transcript: Transcript) -> str:
    """Return the body of an unstreamed response, in `form.response_format`."""
    match form.response_format:
        case "json" | "verbose_json":
            fields = _build_json_fields(form, transcript)
            if form.response_format == "verbose_json":
                fields |= _build_verbose_fields(form, transcript)
            fields["usage"] = {"type": "duration", "seconds": math.ceil(transcript.duration)}
            return json.dumps(fields, ensure_ascii=False, allow_nan=False)
        case "text":
            return f"{transcript.text.lstrip()}\n"
        case "html":
            return render(
                transcript,
                "html",
                title=PurePath(form.file.filename or "").stem,
                recording=to_audio_source(form.file),
            )
        case subtitle_format:
            return render(transcript, subtitle_format)


def build_delta_event(form: TranscriptionForm, text: str, progress: Progress) -> JsonObject:
    """Return the stream event that adds `text`."""
    return {
        "type": "transcript.text.delta",
        "delta": text,
        "seconds": progress.seconds,
        "total_seconds": progress.total_seconds,
        **_build_logprobs_field(form, progress.passage),
    }


def build_done_event(form: TranscriptionForm, transcript: Transcript) -> JsonObject:
    """Return a stream's last event. It omits `usage`, which the API defines there in tokens."""
    event = {"type": "transcript.text.done"} | _build_json_fields(form, transcript)
    if form.response_format not in ("json", "text"):
        event["body"] = build_body(form, transcript)
    return event


def _build_json_fields(form: TranscriptionForm, transcript: Transcript) -> JsonObject:
    codes = dict.fromkeys(segment.language for segment in transcript.segments)
    annotations = Passage([], transcript.left_out, transcript.review).to_dict()
    return {
        "text": transcript.text.lstrip(),
        "languages": [{"code": ISO_639_CODES.get(code, code)} for code in codes],
        "left_out": annotations["left_out"],
        "review": annotations["review"],
        **({"notes": transcript.notes} if transcript.notes else {}),
        **_build_logprobs_field(form, transcript),
    }


def _build_logprobs_field(form: TranscriptionForm, passage: Passage) -> JsonObject:
    if "logprobs" not in form.include:
        return {}
    return {
        "logprobs": [
            {
                "token": word.word,
                "bytes": list(word.word.encode()),
                "logprob": math.log(max(word.probability, MIN_WORD_PROBABILITY)),
            }
            for word in passage.words
        ]
    }


def _build_verbose_fields(form: TranscriptionForm, transcript: Transcript) -> JsonObject:
    code = transcript.text_language or get_language_code(next(iter(form.language_tags), ""))
    fields: JsonObject = {
        "task": form.task,
        "language": LANGUAGE_NAMES.get(code, ""),
        "duration": transcript.duration,
        "segments": [
            {key: value for key, value in segment.items() if key != "words"}
            for segment in Passage(transcript.segments).to_dict()["segments"]
        ],
    }
    if "word" in form.timestamp_granularities:
        fields["words"] = [vars(word) | {"word": word.word.strip()} for word in transcript.words]
    return fields
