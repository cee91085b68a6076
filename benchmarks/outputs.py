"""Time the output formats and the review page's actions on long transcripts.

Usage: python benchmarks/outputs.py formats|command --hours 10 [--language zh]
       python benchmarks/outputs.py page --hours 3
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from earwitness import render, render_all
from earwitness.files import write_atomically
from earwitness.formats.render import FORMATS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.browser import launch, sync_playwright
from helpers.transcripts import PROSE, UNSPACED, make_long_transcript

# Returns the milliseconds from an action to the end of the frame that shows it, sorted.
TIME_ACTION_SCRIPT = """async (action) => {
    const waitForFrame = () =>
        new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const pressKey = (key, ctrlKey) =>
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, ctrlKey, bubbles: true }));
    const main = document.querySelector("main");
    const words = document.querySelectorAll(".word");
    const cards = document.querySelectorAll(".card[data-kind=left-out-text]");
    const actions = {
        "select next item": () => pressKey("j"),
        "click a word": (i) => words[Math.floor((words.length * i) / 10)].click(),
        "scroll far": (i) => (main.scrollTop = (main.scrollHeight * i) / 10),
        "restore text": (i) => (cards[i * 5].click(), pressKey("r")),
        undo: () => pressKey("z", true),
    };
    const times = [];
    for (let i = 0; i < 10; i++) {
        await waitForFrame();
        const start = performance.now();
        actions[action](i);
        await waitForFrame();
        times.push(performance.now() - start);
    }
    return times.sort((a, b) => a - b);
}"""


def time_formats(transcript, directory):
    """Time rendering and writing every format."""
    start_time = time.perf_counter()
    for format_name, text in render_all(transcript, FORMATS).items():
        write_atomically(directory / f"long.{format_name}", text.encode())
    print(f"{time.perf_counter() - start_time:.2f} s for", *FORMATS)


def time_command(transcript, directory):
    """Time `earwitness render`: start-up, reading the JSON, and writing the files."""
    source = directory / "long.json"
    source.write_text(render(transcript, "json"), encoding="utf-8")
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "earwitness", "render", source, "-o", directory / "out"]
    subprocess.run(command, check=True, capture_output=True)
    seconds = time.perf_counter() - start_time
    print(f"{seconds:.2f} s for", *sorted(path.name for path in directory.glob("out/long.*")))


def time_page(transcript, directory):
    """Time loading the review page, and five actions in it."""
    (directory / "long.html").write_text(render(transcript, "html"), encoding="utf-8")
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1440, "height": 900})
        page.goto((directory / "long.html").as_uri())
        first_frame = "new Promise((r) => requestAnimationFrame(() => setTimeout(r)))"
        print(f"load: {page.evaluate(f'{first_frame}.then(() => performance.now())'):.0f} ms")
        for action in ["select next item", "click a word", "scroll far", "restore text", "undo"]:
            times = page.evaluate(TIME_ACTION_SCRIPT, action)
            print(f"{action}: median {times[5]:.0f} ms, worst {times[-1]:.0f} ms")


MEASURES = {"formats": time_formats, "command": time_command, "page": time_page}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--language", choices=["en", *UNSPACED], default="en")
    args = parser.parse_args()
    if args.language == "en":
        transcript = make_long_transcript(args.hours, PROSE)
    else:
        transcript = make_long_transcript(
            args.hours, [UNSPACED[args.language]], args.language, pace=0.2
        )
    print(f"{len(transcript.words)} words, {len(transcript.text)} characters")
    with tempfile.TemporaryDirectory() as directory:
        MEASURES[args.measure](transcript, Path(directory))
