"""Unique output names for inputs whose names collide."""

from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.batch.output_names import assign_names, normalize_name


def assign_stems(*paths):
    return list(assign_names({path: PurePosixPath(path).stem for path in paths}).values())


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("/m/ep.1.wav /m/ep.2.wav", "ep.1 ep.2"),
        ("/m/talk.wav /m/talk.mp3", "talk.wav talk.mp3"),
        ("/m/a/talk.wav /m/b/talk.wav", "a/talk b/talk"),
        ("/m/a/x/talk.wav /m/b/x/talk.wav", "a/x/talk b/x/talk"),
        ("/m/a/talk.wav /m/b/talk.wav /m/a/talk.mp3", "a/talk.wav b/talk.wav a/talk.mp3"),
        ("/m/talk.wav /m/Talk.wav", "talk Talk-2"),
        ("/m/talk.wav.mp4 /m/talk.wav /m/talk.mp3", "talk.wav talk.wav-2 talk.mp3"),
    ],
)
def test_collision_adds_the_shortest_distinguishing_path(paths, expected):
    assert assign_stems(*paths.split()) == expected.split()


_PATHS = st.builds(
    lambda directories, stem, suffix: "/".join(["", *directories, stem + suffix]),
    st.lists(st.sampled_from(["a", "A", "b"]), max_size=3),
    st.sampled_from(["t", "T", "t.wav", "t-2", "\xe9", "e\u0301"]),
    st.sampled_from([".wav", ".WAV", ".mp3", ""]),
)


@given(st.lists(_PATHS, unique=True, max_size=12), st.integers(0, 12))
def test_names_are_unique_and_stable_when_inputs_are_added(paths, previous_count):
    preferred_names = {path: PurePosixPath(path).stem for path in paths}
    previous_names = assign_names(dict(list(preferred_names.items())[:previous_count]))
    names = assign_names(preferred_names, previous_names)
    assert len({normalize_name(name) for name in names.values()}) == len(paths)
    assert previous_names.items() <= names.items()
    assert not any(name.startswith("/") or ".." in name.split("/") for name in names.values())
