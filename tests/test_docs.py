"""The documentation agrees with the product, and its references resolve."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import earwitness
from earwitness.reasons import Reason, format_echo_reason

from helpers.audio import normalize_text

ROOT_DIRECTORY = Path(__file__).parents[1]
PACKAGE_DIRECTORY = Path(earwitness.__file__).parent
PAGE_PATHS = sorted(
    path
    for pattern in ("*.md", "docs/*.md", "examples/*.md")
    for path in ROOT_DIRECTORY.glob(pattern)
)
TIMED_LINE = re.compile(r"^\[(\d+):([\d.]+) --> (\d+):([\d.]+)\] (.*)$", re.MULTILINE)
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TIME_TOLERANCE_SECONDS = 0.2  # int8 results differ between processors


def read_page(path):
    return (ROOT_DIRECTORY / path).read_text(encoding="utf-8")


def read_prose(path):
    return CODE_BLOCK.sub("", read_page(path))


def parse_timed_lines(text):
    """Return the start times, the end times and the normalized text of the timed lines."""
    lines = TIMED_LINE.findall(text)
    starts = [60 * int(line[0]) + float(line[1]) for line in lines]
    ends = [60 * int(line[2]) + float(line[3]) for line in lines]
    return starts, ends, normalize_text(" ".join(line[4] for line in lines))


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of a page."""
    headings = re.findall(r"^#+ (.*)$", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_readme_command_prints_the_shown_output():
    readme = read_page("README.md")
    arguments = shlex.split(re.search(r"\.venv/bin/earwitness (.*)", readme)[1])
    process = subprocess.run(
        [sys.executable, "-m", "earwitness", *arguments],
        cwd=ROOT_DIRECTORY,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    expected_starts, expected_ends, expected_text = parse_timed_lines(readme)
    starts, ends, text = parse_timed_lines(process.stdout)
    assert text == expected_text
    assert text in normalize_text(" ".join(re.findall('"(.*)"', read_page("examples/README.md"))))
    # Another processor can split a speaker's turn into more segments.
    for expected_times, times in ((expected_starts, starts), (expected_ends, ends)):
        for expected in expected_times:
            assert pytest.approx(expected, abs=TIME_TOLERANCE_SECONDS) in times
    summary = re.search(r"^earwitness: examples/ferry\.opus(: .*)$", readme, re.MULTILINE)[1]
    assert summary in process.stderr


def test_api_page_code_samples_run_in_order(monkeypatch, capsys):
    monkeypatch.chdir(ROOT_DIRECTORY)
    namespace, texts = {}, []
    for _, code in CODE_BLOCK.findall(read_page("docs/api.md")):
        exec(code, namespace)
        texts.append(normalize_text(namespace["transcript"].text))
    assert len(texts) == 2
    assert all(text.endswith("a cup of coffee") for text in texts)
    assert "-->" in capsys.readouterr().out


def test_api_page_names_every_public_name():
    documented = set(re.findall(r"`(\w+)[`(]", read_prose("docs/api.md")))
    assert set(earwitness.__all__) <= documented


def test_reason_table_lists_every_reason_in_priority_order():
    section = read_page("docs/formats.md").split("\n## Reasons\n")[1].split("\n## ")[0]
    documented = re.findall(r"^\| `([^`]+)` \|", section, re.MULTILINE)
    scripts = (PACKAGE_DIRECTORY / "formats").rglob("*.js")
    page_reasons = {
        reason
        for path in scripts
        for reason in re.findall(r'"(\w+ in review)"', path.read_text(encoding="utf-8"))
    }
    assert documented == [*Reason, format_echo_reason("NAME"), *sorted(page_reasons)]


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: str(path.relative_to(ROOT_DIRECTORY)))
def test_relative_links_and_anchors_resolve(path):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(path)):
        target, _, anchor = link.partition("#")
        target_path = path.parent / target if target else path
        if not target_path.exists() or (anchor and anchor not in list_anchors(target_path)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_links_every_page():
    linked_names = set(re.findall(r"\(docs/([\w-]+\.md)", read_page("README.md")))
    assert linked_names == {path.name for path in ROOT_DIRECTORY.glob("docs/*.md")}


def test_documented_scripts_exist():
    text = "".join(map(read_page, PAGE_PATHS))
    paths = set(re.findall(r"\b(?:benchmarks|tools)/\w+\.py", text))
    assert paths
    assert [path for path in paths if not (ROOT_DIRECTORY / path).exists()] == []


def test_architecture_page_names_existing_modules_and_definitions():
    text = read_prose("docs/architecture.md").replace("`src/earwitness/`", "")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert [path for path in paths if not (PACKAGE_DIRECTORY / path).exists()] == []
    definitions = re.findall(r"`(\w+)` in `([\w/]+\.py)`", text)
    assert definitions
    for name, path in definitions:
        assert re.search(rf"\b(class|def) {name}\b", read_page(PACKAGE_DIRECTORY / path)), name
