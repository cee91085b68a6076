"""Assign each input a unique output name: a path below the output directory, without a suffix."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count, product
from pathlib import PurePath


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that denote one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name.casefold())


def format_range_suffix(start: float | None, end: float | None) -> str:
    """Return the suffix that names a time range, such as ".90s-end"; "" for a whole recording."""
    if not start and end is None:
        return ""
    return f".{start or 0:.12g}s-" + ("end" if end is None else f"{end:.12g}s")


def assign_names(
    preferred_names: Mapping[str, str],
    previous_names: Mapping[str, str] | None = None,
    find_owner: Callable[[str, str], str | None] = lambda name, path: None,
) -> dict[str, str]:
    """Return the output name of each input. All mappings are keyed by absolute path.

    An input keeps its previous name, or gets its preferred one. After a collision, the name is
    extended with as little of the input's path as makes it unique.

    `find_owner(name, path)` returns the path of any other recording that keeps `name`.
    """
    names = dict(previous_names or {})
    used_keys = set(map(normalize_name, names.values()))
    groups: dict[str, list[str]] = defaultdict(list)
    for path, name in preferred_names.items():
        groups[normalize_name(name)].append(path)
    collisions = []
    for key, paths in groups.items():
        if all(path in names for path in paths):
            continue
        name = preferred_names[paths[0]]
        owner = find_owner(name, paths[0])
        if len(paths) == 1 and not owner and key not in used_keys:
            names[paths[0]] = name
            used_keys.add(key)
        else:
            collisions.append((paths, _choose_extension(name, [*paths, owner] if owner else paths)))
    for paths, extension in collisions:
        numbers = count(2)
        for path in (path for path in paths if path not in names):
            stem = _extend_name(preferred_names[path], path, *extension)
            names[path] = next(
                name
                for name in chain([stem], (f"{stem}-{number}" for number in numbers))
                if normalize_name(name) not in used_keys and not find_owner(name, path)
            )
            used_keys.add(normalize_name(names[path]))
    return names


def _choose_extension(name: str, paths: Sequence[str]) -> tuple[int, bool]:
    """Return the smallest arguments of `_extend_name` that give the most distinct names."""
    max_depth = max(len(PurePath(path).parts) for path in paths)
    return max(
        product(range(max_depth), (False, True)),
        key=lambda extension: len(
            {normalize_name(_extend_name(name, p, *extension)) for p in paths}
        ),
    )


def _extend_name(name: str, path: str, parent_count: int, with_suffix: bool) -> str:
    """Return `name` with `parent_count` more directories of `path`, and optionally its suffix."""
    pure_path = PurePath(path)
    parents = pure_path.parts[1 : -name.count("/") - 1]
    parents = parents[max(len(parents) - parent_count, 0) :]
    return "/".join([*parents, name]) + (pure_path.suffix if with_suffix else "")
