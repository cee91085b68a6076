"""The result of a detector: a flagged span. Detectors never change text themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earwitness.reasons import Reason
from earwitness.transcript import Word


@dataclass(frozen=True)
class Issue:
    """A span in seconds, why it is suspect, and the issues that were merged into it."""

    start: float
    end: float
    reasons: frozenset[Reason]
    parts: tuple[Issue, ...] = ()

    @classmethod
    def from_span(cls, start: float, end: float, reason: Reason) -> Issue:
        """Flag the time from `start` to `end`."""
        return cls(start, end, frozenset([reason]))

    @classmethod
    def from_words(cls, words: Sequence[Word], reason: Reason) -> Issue:
        """Flag the time of `words`."""
        return cls.from_span(words[0].start, words[-1].end, reason)

    @classmethod
    def from_issues(cls, issues: Iterable[Issue]) -> Issue:
        """Merge `issues` into one that spans them all."""
        parts = tuple(part for issue in issues for part in issue.parts or [issue])
        reasons = frozenset(reason for part in parts for reason in part.reasons)
        return cls(min(p.start for p in parts), max(p.end for p in parts), reasons, parts)

    @property
    def reason(self) -> Reason:
        """The reason with the highest priority."""
        return next(reason for reason in Reason if reason in self.reasons)

    def contains(self, word: Word) -> bool:
        """Return whether the midpoint of `word` lies in the span."""
        return self.start <= (word.start + word.end) / 2 < self.end

    def filter_by_words(self, words: Sequence[Word]) -> Issue | None:
        """Return the parts that contain any of `words`, merged, or None if there are none."""
        parts = [part for part in self.parts or [self] if any(map(part.contains, words))]
        return Issue.from_issues(parts) if parts else None

    def __str__(self) -> str:
        return f"{self.start:.2f}-{self.end:.2f} s ({', '.join(sorted(self.reasons))})"


def merge_issues(issues: Iterable[Issue]) -> list[Issue]:
    """Sort `issues` by start, and merge those that touch."""
    merged: list[Issue] = []
    for issue in sorted(issues, key=lambda issue: issue.start):
        is_touching = merged and issue.start <= merged[-1].end
        merged.append(Issue.from_issues([merged.pop(), issue]) if is_touching else issue)
    return merged
