"""Rename the speakers of a finished transcript."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from earwitness.errors import OptionError
from earwitness.reasons import format_echo_reason
from earwitness.transcript import Transcript


def rename_speakers(transcript: Transcript, names: Sequence[str] | Mapping[str, str]) -> Transcript:
    """Rename speakers in the segments, the left-out and review items, and the settings.

    Args:
        transcript: A transcript of split channels. It is not modified.
        names: A name for each channel in order, or a mapping from some old names to new ones.

    Returns:
        A new transcript.

    Raises:
        OptionError: If `transcript` has no speakers, or `names` does not match them.
    """
    if not (speakers := _list_speakers(transcript)):
        raise OptionError("it has no speakers to rename; transcribe with the channels split")
    hint = f"its speakers are {', '.join(speakers)}"
    if not isinstance(names, Mapping):
        if len(names) != len(speakers):
            raise OptionError(f"{hint}; give a name for each, or pairs such as OLD=NEW")
        names = dict(zip(speakers, names, strict=True))
    if unknown := [name for name in names if name not in speakers]:
        raise OptionError(f"it has no speaker {unknown[0]!r}; {hint}")
    new_names: dict[str | None, str] = {old: names.get(old, old) for old in speakers}
    reasons = {format_echo_reason(old): format_echo_reason(new) for old, new in names.items()}
    return replace(
        transcript,
        segments=[replace(s, speaker=new_names.get(s.speaker)) for s in transcript.segments],
        left_out=[
            replace(
                item,
                speaker=new_names.get(item.speaker),
                reason=reasons.get(item.reason, item.reason),
            )
            for item in transcript.left_out
        ],
        review=[replace(item, speaker=new_names.get(item.speaker)) for item in transcript.review],
        settings=transcript.settings | {"speakers": list(new_names.values())},
    )


def _list_speakers(transcript: Transcript) -> list[str]:
    """Return the speaker names in channel order, including speakers with no segments."""
    configured = transcript.settings.get("speakers")
    names = list(map(str, configured)) if isinstance(configured, list | tuple) else []
    lists = transcript.segments, transcript.left_out, transcript.review
    names += sorted(item.speaker for items in lists for item in items if item.speaker)
    return list(dict.fromkeys(names))
