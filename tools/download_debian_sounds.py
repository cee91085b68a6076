"""Download the freely licensed non-speech audio that the packaged VAD was trained on.

Usage: python tools/download_debian_sounds.py OUTPUT_DIRECTORY

Run it on Debian 12, after `apt-get update`. It writes the manifests effects.jsonl and music.jsonl,
for `earwitness calibrate --data`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from earwitness.audio.reader import AudioReader
from earwitness.audio.units import SAMPLE_RATE
from earwitness.errors import AudioError

PACKAGES = (
    *("lincity-ng-data", "lmms-common", "minetest-data", "openclonk-data", "oxygen-sounds"),
    *("sonic-pi-samples", "sound-theme-freedesktop", "supertux-data", "tuxpaint-stamps-default"),
    *("wesnoth-1.16-data", "wesnoth-1.16-music"),
)
# Paths of files that may contain speech.
SPEECH_PATH_PATTERN = re.compile(
    r"_desc|/symbols/|/speech/|audio-channel|/hanukkah/|/christmas/|/halloween/|/space/|roadsigns"
    r"|final-roll-call|apollo|excellent|welldone|tux_|penny_runt|rand-stream|lmms/samples/misc"
    r"|lincity-ng/sounds/(Market|Residential|School|Sports|University|Shanty|Commune|Health|Rocket)"
    r"|Substation|FireStation|firetruck|mr_tree\."
)


def download_sounds(directory: Path) -> None:
    """Extract the packages into `directory`, and write the manifests."""
    directory.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        if not (directory / package).exists():
            subprocess.run(["apt-get", "download", package], cwd=directory, check=True)
            (archive,) = directory.glob(f"{package}_*.deb")
            subprocess.run(["dpkg", "--extract", archive, directory / package], check=True)
    paths = [
        path.relative_to(directory).as_posix()
        for path in sorted(directory.rglob("*"))
        if path.suffix in {".ogg", ".oga", ".wav", ".flac"} and not path.is_symlink()
    ]
    rows: dict[str, list[str]] = {"effects": [], "music": []}
    for relative_path in paths:
        if not SPEECH_PATH_PATTERN.search(relative_path) and has_decodable_audio(
            directory / relative_path
        ):
            category = (
                "music" if re.search(r"(?<!hobbies)/music[/.]", relative_path, re.I) else "effects"
            )
            rows[category].append(json.dumps({"audio": relative_path, "text": ""}) + "\n")
    for category, lines in rows.items():
        (directory / f"{category}.jsonl").write_text("".join(lines))


def has_decodable_audio(path: Path) -> bool:
    """Return whether `path` decodes to more than 50 ms of audio."""
    try:
        return len(next(AudioReader(path).read_blocks())) > SAMPLE_RATE / 20
    except AudioError:
        return False


if __name__ == "__main__":
    download_sounds(Path(sys.argv[1]))
