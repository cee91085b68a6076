"""Alignment of two sequences of words or characters."""

from collections.abc import Sequence
from difflib import Match, SequenceMatcher


def find_matching_blocks(first: Sequence[str], second: Sequence[str]) -> list[Match]:
    """Return (index in `first`, index in `second`, size) of each common run, then a size of 0."""
    return SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()


def compute_similarity(first: str, second: str) -> float:
    """Return the ratio of characters that lie in common runs, from 0 to 1."""
    return SequenceMatcher(None, first, second, autojunk=False).ratio()
