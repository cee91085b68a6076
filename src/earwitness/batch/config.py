"""The configuration of a batch run and of its output files, and the stored digests of both."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from earwitness.asr.options import TranscribeKwargs
from earwitness.batch.digests import compute_file_digest, compute_json_digest
from earwitness.formats.render import AUDIO_MODES, SUBTITLE_FORMATS, render_all
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.models.names import DEFAULT_MODEL, resolve_model_name
from earwitness.text.languages import ISO_639_CODES, get_language_code, is_traditional_chinese
from earwitness.transcript import Transcript

_PERFORMANCE_OPTIONS = {"threads", "device", "draft"}  # a change repeats no finished recording
# The `SubtitleLayout` fields in the stored digests. Their names and order must never change.
_LAYOUT_KEYS = (
    *("max_line_width", "max_line_count", "max_cue_words", "max_cue_seconds", "min_cue_seconds"),
    *("max_pause", "linger", "highlight_words", "speaker_labels"),
)


@dataclass(frozen=True)
class OutputConfig:
    """Which files are written for each transcript.

    Attributes:
        directory: The output directory. File names are relative to it.
        formats: Members of `FORMATS`. If empty, nothing is written and no state is stored.
        layout: The limits of subtitle cues.
        language_in_name: Name subtitles NAME.en.srt, as media servers expect.
        page_audio: One of `AUDIO_MODES`, for the review page.
        overwrite: Back up and replace edited and unknown files, instead of failing.
    """

    directory: Path = Path()
    formats: tuple[str, ...] = ()
    layout: SubtitleLayout = field(default_factory=SubtitleLayout)
    language_in_name: bool = False
    page_audio: str = "link"
    overwrite: bool = False

    def get_file_names(self, name: str, transcript: Transcript) -> dict[str, str]:
        """Return the file name of each format, for the output name `name`."""
        subtitle_name = f"{name}.{_get_language_tag(transcript)}" if self.language_in_name else name
        return {
            format: f"{subtitle_name if format in SUBTITLE_FORMATS else name}.{format}"
            for format in self.formats
        }

    def render_files(
        self, name: str, transcript: Transcript, media_path: Path | None
    ) -> dict[str, bytes]:
        """Return the content of each file by its name. `media_path` is the recording, if known."""
        base_path = self.directory.absolute() / name
        texts = render_all(
            transcript,
            self.formats,
            self.layout,
            title=base_path.name,
            recording=media_path,
            folder=base_path.parent,
            audio=self.page_audio,
        )
        return {
            file_name: texts[format].encode(errors="replace")
            for format, file_name in self.get_file_names(name, transcript).items()
        }

    def compute_style_digest(self, format: str) -> str:
        """Return a digest of the options that affect `format`. The state stores it."""
        if format in SUBTITLE_FORMATS:
            layout = {key: getattr(self.layout, key) for key in _LAYOUT_KEYS}
            return compute_json_digest(layout | {"language": self.language_in_name})
        return compute_json_digest({"page_audio": self.page_audio} if format == "html" else {})

    def compute_matching_style_digests(self, format: str) -> set[str] | None:
        """Return the stored digests under which `format` is up to date; `None` if any will do."""
        if format not in (*SUBTITLE_FORMATS, "html"):
            return None
        # Records of release 0.1.0 have one digest for all formats, of exactly this text.
        layout = ", ".join(f"{key}={getattr(self.layout, key)!r}" for key in _LAYOUT_KEYS)
        return {self.compute_style_digest(format)} | {
            compute_json_digest(
                f"Formatter(layout=SubtitleLayout({layout}), "
                f"language_in_name={self.language_in_name}, page_audio={page_audio!r})"
            )
            for page_audio in (AUDIO_MODES if format in SUBTITLE_FORMATS else [self.page_audio])
        }


@dataclass(frozen=True)
class BatchConfig:
    """How the recordings of a run are transcribed and written.

    Attributes:
        model: A model size, a Hugging Face id or a directory.
        model_options: The keyword arguments of `Transcriber`.
        request: The keyword arguments of `Transcriber.transcribe`.
        output: The files to write; by default none.
        retranscribe_outdated: Repeat the recordings that another version transcribed.
        worker_count: By default 1; on Ray, as many as the cluster has resources for.
        ray_address: The HOST:PORT of a Ray head, or "auto" to start a local cluster.
        low_latency: Favor the latency of the first text over the duration of the run.
        manifest_languages: Set by the run, so that a worker validates them before a download.
    """

    model: str = DEFAULT_MODEL
    model_options: Mapping[str, Any] = field(default_factory=dict)
    request: TranscribeKwargs = field(default_factory=TranscribeKwargs)
    output: OutputConfig = field(default_factory=OutputConfig)
    retranscribe_outdated: bool = False
    worker_count: int | None = None
    ray_address: str | None = None
    low_latency: bool = False
    manifest_languages: frozenset[str | None] = frozenset()

    def get_request(self, manifest_language: str | None) -> TranscribeKwargs:
        """Return the request for an input. Its own language overrides `manifest_language`."""
        return {**self.request, "language": self.request.get("language") or manifest_language}

    def compute_digests(self, manifest_language: str | None) -> list[str]:
        """Return the digests that denote all that decides a transcript. The first is stored.

        The options' public names are the stored keys. A falsy value is omitted, so a new option
        with a falsy default does not make every archive start over.
        """
        location, request = resolve_model_name(self.model), self.get_request(manifest_language)
        weight_paths = sorted(location.glob("*.safetensors")) if isinstance(location, Path) else []
        calibration_path = self.model_options.get("calibration")
        settings = {
            **request,
            **{
                k: value for k, value in self.model_options.items() if k not in _PERFORMANCE_OPTIONS
            },
            "model": str(location),
            "weights": [os.path.getmtime(path) for path in weight_paths],
            "calibration": calibration_path and compute_file_digest(calibration_path),
        }
        language = request.get("language") or ""
        spellings = _list_spellings(language if isinstance(language, str) else ",".join(language))
        return [
            compute_json_digest(
                {key: value for key, value in (settings | {"language": spelling}).items() if value}
            )
            for spelling in spellings
        ]


def _list_spellings(languages: str) -> list[str]:
    """Return the canonical spelling of a language list, then any other that denotes only it."""
    canonical = _normalize_languages(languages)
    # Release 0.1.0 stored this, which drops all that follows the hyphen of "en-GB,ro".
    legacy = get_language_code(languages)
    return [canonical, legacy] if _normalize_languages(legacy) == canonical else [canonical]


def _normalize_languages(languages: str) -> str:
    names = filter(None, map(str.strip, languages.split(",")))
    codes = (
        "zh-Hant" if is_traditional_chinese(name) else get_language_code(name) for name in names
    )
    return ",".join(dict.fromkeys(codes))


def _get_language_tag(transcript: Transcript) -> str:
    code = str(transcript.text_language or transcript.settings.get("language") or "")
    # An edited JSON may hold any value.
    return ISO_639_CODES.get(code, code) if code.isalpha() and len(code) <= 3 else "und"
