"""The form fields of an audio request."""

import inspect
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData, UploadFile

from earwitness.asr.options import TranscribeKwargs
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.server.errors import ApiError
from earwitness.transcriber import Transcriber

LIST_FIELDS = ("languages", "keywords", "speakers", "timestamp_granularities", "include")
MAX_FIELD_CHARACTERS = 32_768  # for all values of a field together; Whisper reads 223 tokens
# A client that sends one of these expects an effect, so it is either a field or an error.
OPTION_NAMES = {
    *TranscribeKwargs.__annotations__,
    *inspect.signature(Transcriber).parameters,
    *inspect.signature(SubtitleLayout).parameters,
    *(
        "format",
        "output_format",
        "page_audio",
        "clip_timestamps",
        "layer",
        "rank",
        "strength",
        "gate",
    ),  # CLI only
}
EQUIVALENT_FIELDS = {
    "hotwords": "keywords[]",
    "initial_prompt": "prompt",
    "format": "response_format",
    "output_format": "response_format",
    "clip_timestamps": "start and end",
}


class TranscriptionForm(BaseModel):
    """A validated form. Fields that are neither here nor in `OPTION_NAMES` are ignored."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    file: UploadFile
    model: str = "whisper-1"
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "html"] = "json"
    stream: bool = False
    language: str = ""
    languages: list[str] = []
    prompt: str = ""
    keywords: list[str] = []
    timestamp_granularities: list[Literal["word", "segment"]] = []
    include: list[Literal["logprobs"]] = []
    temperature: float = Field(0, ge=0, le=1)  # without effect: decoding is greedy
    # Not in OpenAI's API. The library validates their values.
    task: str
    track: str | None = Field(None, max_length=100)
    start: float | None = None
    end: float | None = None
    channels: str = "mix"
    speakers: list[str] = []

    @classmethod
    def parse_form(cls, form: FormData, route_task: str) -> TranscriptionForm:
        """Validate a multipart form, or raise `ApiError`. An empty value counts as missing."""
        if not isinstance(form.get("file"), UploadFile):
            raise ApiError(
                400,
                "missing_file",
                "no file was uploaded; send the recording as the multipart field `file`",
                "file",
            )
        values_by_name: dict[str, list[str | UploadFile]] = {"task": [route_task]}
        for key, value in form.multi_items():
            if value != "":
                name = key.removesuffix("[]").replace("-", "_")
                values_by_name.setdefault(name, []).append(value)
        for name, values in values_by_name.items():
            _check_field(name, values)
        try:
            fields = cls.model_validate(
                {
                    name: values if name in LIST_FIELDS else values[-1]
                    for name, values in values_by_name.items()
                }
            )
        except ValidationError as error:
            details = error.errors()[0]
            raise _create_field_error(
                str(details["loc"][0]), details["msg"].removeprefix("Input ")
            ) from error
        if fields.language and fields.languages:
            raise _create_field_error("languages", "cannot go with language; send one of the two")
        if fields.task != route_task:
            remedy = "post to /v1/audio/transcriptions or /v1/audio/translations to choose it"
            raise _create_field_error("task", f"must be {route_task} on this route; {remedy}")
        return fields

    @property
    def language_tags(self) -> list[str]:
        """The languages as sent: a subtag such as that of `zh-TW` selects the script."""
        tags = map(str.strip, ",".join([self.language, *self.languages]).split(","))
        return [tag for tag in tags if tag.lower() not in ("", "auto")]

    def to_options(self, max_audio_seconds: float) -> TranscribeKwargs:
        """Return the library's options for this request."""
        return TranscribeKwargs(
            language=self.language_tags,
            task=self.task,
            initial_prompt=self.prompt,
            hotwords=self.keywords,
            track=self.track,
            start=self.start,
            end=self.end,
            channels=self.channels,
            speakers=",".join(self.speakers),
            max_duration=max_audio_seconds,
        )


def _check_field(name: str, values: list[str | UploadFile]) -> None:
    if name in TranscriptionForm.model_fields:
        if sum(len(value) for value in values if isinstance(value, str)) > MAX_FIELD_CHARACTERS:
            raise _create_field_error(
                name, f"should have at most {MAX_FIELD_CHARACTERS} characters"
            )
    elif name in OPTION_NAMES:
        remedy = f"use {EQUIVALENT_FIELDS[name]}" if name in EQUIVALENT_FIELDS else "omit it"
        raise ApiError(
            400,
            "unsupported_parameter",
            f"{name} cannot be set in a request to the server; {remedy}",
            name,
        )


def _create_field_error(name: str, problem: str) -> ApiError:
    return ApiError(400, "invalid_value", f"{name} {problem}", name)
