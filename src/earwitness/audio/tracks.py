"""Select one of a file's audio tracks."""

from collections.abc import Sequence

import av

from earwitness.errors import AudioError
from earwitness.text.languages import LANGUAGE_NAMES, get_language_code

_COMMENTARY = av.stream.Disposition.comment | av.stream.Disposition.visual_impaired


def select_track(
    source_name: str, tracks: Sequence[av.AudioStream], requested: int | str | None
) -> int:
    """Return the index of the track with the `requested` number (from 1) or language code.

    Of several matches, the default track wins, and commentary loses, as in a media player.
    """
    if not tracks:
        raise AudioError(f"{source_name} has no audio track; choose a file with sound")
    matches = [
        index
        for index, track in enumerate(tracks)
        if requested in (None, index + 1, get_language_code(track.language or "und"))
    ]
    if not matches:
        raise AudioError(
            f"{source_name} has no audio track {requested!r}; choose {describe_tracks(tracks)}"
        )
    if not (decodable := [index for index in matches if tracks[index].codec_context]):
        raise AudioError(f"{source_name}: its audio codec is unknown; export it as WAV or FLAC")
    return min(
        decodable,
        key=lambda index: (
            not tracks[index].disposition & av.stream.Disposition.default,
            bool(tracks[index].disposition & _COMMENTARY),
        ),
    )


def describe_tracks(tracks: Sequence[av.AudioStream]) -> str:
    """Format `tracks` as "1 (en) or 2 (de)". Of the untrusted tags, only known codes are shown."""
    codes = (get_language_code(track.language or "") for track in tracks)
    return " or ".join(
        f"{number} ({code})" if code in LANGUAGE_NAMES else str(number)
        for number, code in enumerate(codes, 1)
    )
