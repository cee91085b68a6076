"""Write the outputs of a JSON transcript, which may hold a person's corrections."""

from pathlib import Path

from earwitness.batch.digests import compute_digest
from earwitness.batch.output_names import normalize_name
from earwitness.batch.output_store import Action, OutputStore
from earwitness.batch.summary import compute_statistics
from earwitness.files import get_permission_limit
from earwitness.transcript import Transcript


def write_document_outputs(
    store: OutputStore,
    name: str,
    transcript: Transcript,
    document: bytes,
    document_path: Path,
    media_path: Path | None,
) -> None:
    """Write the formats of `transcript`, which was read from the JSON `document`.

    A file is replaced without a backup only if this very document, or the stored transcript that
    it corrects, can generate it again. Another duration proves another recording, whose files are
    kept. An equal duration proves nothing, since recorders write files of a fixed length.

    Raises:
        FileError: If an existing file was kept.
    """
    duration = compute_statistics(transcript)["duration"]
    # The files may hold corrections, so their owner is the document and not the recording.
    owner = f"/render/{duration}/{compute_digest(document)}"

    def choose_action(file_name: str, owners: set[str]) -> Action:
        if owner in owners:
            return Action.REPLACE
        record = store.state.find_record(name)
        if record and normalize_name(name) in owners and record.statistics["duration"] == duration:
            stored = store.state.find_transcript(name)
            is_current = file_name in map(record.files.get, record.style_digests)
            is_reproducible = stored and is_current and _is_correction_of(transcript, stored)
            return Action.REPLACE if is_reproducible else Action.BACK_UP
        has_same_duration = any(f"{each}/".startswith(f"/render/{duration}/") for each in owners)
        return Action.BACK_UP if has_same_duration else Action.KEEP

    contents = store.config.render_files(name, transcript, media_path)
    page = {f"{name}.html": contents.pop(f"{name}.html")} if media_path else {}
    limit = get_permission_limit([document_path], store.directory)
    kept_files = store.write_files(contents, owner, limit, choose_action)
    if media_path:  # the page discloses the recording too
        limit = get_permission_limit([document_path, media_path], store.directory)
        kept_files += store.write_files(page, owner, limit, choose_action)
        store.report_embedded_audio(page.keys() - kept_files)
    if kept_files:
        raise store.build_conflict_error(kept_files)


def _is_correction_of(transcript: Transcript, original: Transcript) -> bool:
    """Return whether at least half of the words of `original` recur with the same times."""
    words, original_words = (
        {(word.word, word.start, word.end) for word in each.words}
        for each in (transcript, original)
    )
    return bool(original_words) and 2 * len(words & original_words) >= len(original_words)
