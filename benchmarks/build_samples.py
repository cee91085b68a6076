"""Write samples of hard speech and of LibriSpeech as datasets for `earwitness evaluate`.

Usage: python benchmarks/build_samples.py DATA OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path

from data import Clip, load_dataset, load_hard_speech, save_flac


def write_dataset(directory: Path, clips: list[Clip]) -> None:
    """Write `clips` as FLAC files with a manifest, scaled down where they would clip."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for index, clip in enumerate(clips):
            path = save_flac(
                directory / f"{index}.flac", clip.samples / max(abs(clip.samples).max(), 1)
            )
            row = {"audio": path.name, "text": clip.text, "language": clip.language}
            print(json.dumps(row), file=manifest)


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    clips = [clip for each in load_hard_speech(data_directory, 6).values() for clip in each]
    write_dataset(output_directory / "hard-speech", clips)
    for name, stride in (("librispeech-clean", 15), ("librispeech-other", 5)):
        write_dataset(output_directory / name, load_dataset(data_directory, name, stride))
