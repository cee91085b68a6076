"""Assemble the review page from its template, the transcript and the recording."""

import hashlib
import html
import json
import logging
import os
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import quote

from earwitness.audio.byte_source import MediaSource, get_source_name
from earwitness.audio.selection import Selection
from earwitness.audio.units import FRAME_RATE
from earwitness.errors import AudioError, OptionError
from earwitness.formats.plain_text import to_single_line
from earwitness.formats.review_page.audio_preview import encode_preview, probe_media
from earwitness.transcript import Transcript

logger = logging.getLogger(__name__)

# Concatenated into one module. A script's top-level code may use only the scripts before it.
_SCRIPT_NAMES = (
    "dom.js",
    "base64.js",
    "time.js",
    "text.js",
    "word_timing.js",
    "draft.js",
    "redaction.js",
    "transcript_json.js",
    "undo_history.js",
    "draft_store.js",
    "file_saver.js",
    "notice.js",
    "workspace.js",
    "player.js",
    "timeline.js",
    "transcript_view.js",
    "editor.js",
    "edit_requests.js",
    "review_list.js",
    "header.js",
    "shortcuts.js",
    "main.js",
)
# The longest audio that `audio="auto"` embeds. One hour adds 14 MB to the page.
_MAX_PLAYABLE_EMBED_SECONDS = 30 * 60
_MAX_UNPLAYABLE_EMBED_SECONDS = 4 * 3600
_DURATION_TOLERANCE_SECONDS = 2


def render_review_page(
    transcript: Transcript,
    document: str,
    title: str,
    recording: MediaSource | None,
    output_directory: str | os.PathLike[str] | None,
    audio_mode: str,
) -> str:
    """Render the page. `document` is the JSON of `transcript`; `render` documents the rest."""
    media: dict[str, object] = {"links": [], "playable": True}
    audio_preview = b""
    if recording is not None and not _is_special_file(recording):
        try:
            media, audio_preview = _build_media(transcript, recording, output_directory, audio_mode)
        except (AudioError, OptionError) as error:
            logger.warning("the review page will ask for its recording: %s", error)
    script = "\n".join(map(_read_asset, _SCRIPT_NAMES))
    return Template(_read_asset("page.html")).substitute(
        title=html.escape(to_single_line(title)),
        # The page's key in browser storage.
        page_id=hashlib.sha256(json.dumps([title, document]).encode()).hexdigest(),
        style=_read_asset("page.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        transcript=_escape_json(document),
        media=_escape_json(json.dumps(media)),
        audio_preview=b64encode(audio_preview).decode(),
    )


def _is_special_file(recording: MediaSource) -> bool:
    """Return whether `recording` is a path such as a pipe, which would block if opened again."""
    return (
        isinstance(recording, str | os.PathLike)
        and os.path.exists(recording)
        and not os.path.isfile(recording)
    )


def _build_media(
    transcript: Transcript,
    recording: MediaSource,
    output_directory: str | os.PathLike[str] | None,
    audio_mode: str,
) -> tuple[dict[str, object], bytes]:
    """Return the player's description of `recording`, and the WebM audio to embed, if any."""
    info = probe_media(recording)
    settings = transcript.settings
    selection = Selection(settings.get("track"), settings.get("start") or 0, settings.get("end"))
    max_seconds = _MAX_PLAYABLE_EMBED_SECONDS if info.is_playable else _MAX_UNPLAYABLE_EMBED_SECONDS
    embeds_audio = audio_mode == "embed" or (
        audio_mode == "auto" and transcript.duration - selection.start <= max_seconds
    )
    media: dict[str, object] = {
        "links": [],
        "playable": info.is_playable,
        "has_video": info.has_video,
    }
    if isinstance(recording, str | os.PathLike):
        path = Path(recording)
        media["name"] = path.name
        if output_directory is not None:
            # Directory names can be private, so they are included only if playback needs them.
            needs_path = info.has_video or not embeds_audio
            urls = [_build_relative_url(path, Path(output_directory))] if needs_path else []
            media["links"] = list(dict.fromkeys([*urls, quote(os.fsencode(path.name))]))
    if not embeds_audio:
        return media, b""
    preview = encode_preview(recording, selection)
    end_seconds = selection.start + len(preview.levels) / FRAME_RATE
    if abs(end_seconds - transcript.duration) > _DURATION_TOLERANCE_SECONDS:
        logger.warning(
            "%s ends at %.0f s, and the transcript at %.0f s; "
            "check that the review page plays the right recording",
            get_source_name(recording),
            end_seconds,
            transcript.duration,
        )
    media["copy"] = {
        "start": selection.start,
        "levels": b64encode(preview.levels).decode(),
        "rate": FRAME_RATE,
    }
    return media, preview.webm


def _build_relative_url(recording_path: Path, output_directory: Path) -> str:
    """Return the URL of `recording_path` for a page in `output_directory`."""
    absolute_path = recording_path.parent.resolve() / recording_path.name
    try:
        relative_path = Path(os.path.relpath(absolute_path, output_directory.resolve()))
    except ValueError:  # the paths are on different Windows drives
        return absolute_path.as_uri()
    return quote(os.fsencode(relative_path.as_posix()))


def _escape_json(document: str) -> str:
    """Escape `<`, so that `document` cannot close its script element."""
    return document.replace("<", "\\u003c")


def _read_asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
