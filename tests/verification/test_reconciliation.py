"""Choosing between two decoding passes."""

import pytest

from earwitness import Word
from earwitness.reasons import Reason
from earwitness.text.editing import flatten_segments, get_words
from earwitness.verification.comparison import merge_number_fragments
from earwitness.verification.config import VerificationConfig
from earwitness.verification.detectors import find_repetitions
from earwitness.verification.issues import Issue
from earwitness.verification.reconciliation import reconcile_hypotheses

from helpers.fakes import make_segment_from_words, make_window, make_words

CONFIG = VerificationConfig()


def to_segment_words(words):
    return flatten_segments([make_segment_from_words(words)] if words else [])


def reconcile_issue(issue, first, second):
    """Return the chosen text, the removed texts, and whether a review is needed."""
    passes = to_segment_words(first), to_segment_words(second)
    result = reconcile_hypotheses(issue, *passes, make_window((0, 5)), CONFIG)
    text = "".join(item.word.word for item in result.words).strip()
    return text, [item.text.strip() for item in result.left_out], bool(result.unresolved)


def reconcile(reason, span, first, second):
    return reconcile_issue(Issue.from_span(*span, reason), first, second)


def test_word_timed_before_a_skip_moves_to_its_sentence():
    first = make_words("When") + make_words("the shop", 2.7)
    expected = "My brother keeps a boat behind our mill. When the shop"
    text, left_out, _ = reconcile(Reason.UNTRANSCRIBED_SPEECH, (0, 3), first, make_words(expected))
    assert (text, left_out) == (expected, [])


def test_second_pass_alone_cannot_remove_words_on_speech():
    thanks = make_words("Thank you.", 1)
    assert reconcile(Reason.ANOMALOUS_WORDS, (1, 2), thanks, thanks) == ("Thank you.", [], False)
    unsure = make_words("Thank you.", 1, probability=0.1)
    assert reconcile(Reason.ANOMALOUS_WORDS, (1, 2), unsure, []) == ("Thank you.", [], True)


def test_second_pass_wins_only_inside_a_repetition_that_it_transcribed():
    first = make_words("no no no ask Siobhan yes yes yes")
    assert reconcile(Reason.REPETITION, (0, 0.9), first[:3], []) == ("no no no", [], True)
    issue = Issue.from_issues(find_repetitions(first, CONFIG.detectors))
    text, _, _ = reconcile_issue(issue, first, make_words("no no ask shove yes yes yes"))
    assert text == "no no ask Siobhan yes yes yes"


def test_skipped_words_are_inserted_without_duplicating_or_losing_neighbors():
    first = make_words("society.") + make_words("A", 2)
    whole = "society. its origin was small A"
    for second in (
        make_words("society its origin was small a", word_seconds=0.38),
        make_words("its origin was small", word_seconds=0.5),
        make_words("variety") + make_words("its origin was small", 0.4, 0.4) + make_words("uh", 2),
    ):
        assert reconcile(Reason.UNTRANSCRIBED_SPEECH, (0.3, 2), first, second) == (whole, [], False)


def test_word_with_too_short_a_duration_is_not_duplicated():
    short, whole = make_words("2002", 1, 0.7), make_words("2002", 0.8, 2)
    assert reconcile(Reason.UNTRANSCRIBED_SPEECH, (1.7, 3), short, whole) == ("2002", [], False)
    assert (
        reconcile(Reason.UNTRANSCRIBED_SPEECH, (1.7, 3), short, make_words("2002", 2, 0.7))[0]
        == "2002 2002"
    )


def test_garbled_words_are_replaced_by_confident_similar_ones():
    sure = make_words("recognise speech", word_seconds=0.6)
    garbled, named = (make_words("wreck a nice beach", probability=p) for p in (0.3, 0.6))
    assert reconcile(Reason.ANOMALOUS_WORDS, (0, 1.2), garbled, sure)[0] == "recognise speech"
    assert reconcile(Reason.ANOMALOUS_WORDS, (0, 1.2), named, sure)[0] == "wreck a nice beach"
    assert reconcile(Reason.PROMPT_ECHO, (0, 1.2), garbled, sure)[0] == "wreck a nice beach"
    twice, once = make_words("no no", probability=0.4), make_words("know", word_seconds=0.6)
    assert reconcile(Reason.ANOMALOUS_WORDS, (0, 0.6), twice, once) == ("no no", [], True)


def test_word_extended_over_its_repetitions_is_replaced_by_them():
    stretched, counted = (
        make_words("no", word_seconds=1.5),
        make_words("no no no", word_seconds=0.5),
    )
    assert reconcile(Reason.UNTRANSCRIBED_SPEECH, (0, 1.5), stretched, counted)[0] == "no no no"


def test_improbable_insertion_is_left_out_and_reviewed():
    mumble = make_words("you", probability=0.1)
    assert reconcile(Reason.UNTRANSCRIBED_SPEECH, (0, 1), [], mumble) == ("", ["you"], True)


def test_compressed_words_are_removed_unless_the_second_pass_has_them():
    first = make_words("we left") + make_words("thanks for watching", 0.6, 0.02)
    issue = Reason.COMPRESSED_WORDS, (0.6, 0.66)
    assert reconcile(*issue, first, make_words("we left")) == (
        "we left",
        ["thanks for watching"],
        False,
    )
    assert reconcile(*issue, first, make_words("we left thanks for watching"))[1] == []


def test_prompt_echo_is_replaced_but_spoken_terms_keep_their_spelling():
    terms, issue = make_words("Grafana Kubernetes Zurich"), (Reason.PROMPT_ECHO, (0, 1))
    assert reconcile(*issue, terms, make_words("we met up"))[0] == "we met up"
    assert (
        reconcile(*issue, terms, make_words("graphana cubernetes zurik"))[0]
        == "Grafana Kubernetes Zurich"
    )


def test_repeated_word_is_counted_by_the_second_pass_and_spelled_by_the_first():
    result = reconcile(
        Reason.REPETITION, (0, 1.5), make_words("bed bed bed"), make_words("bed bend bed bad bed")
    )
    assert result == ("bed bed bed bed bed", [], False)


def test_sentence_duplicated_in_the_time_of_one_is_kept_once():
    first = make_words("what he had been told " * 2, word_seconds=0.1)
    second = make_words("what he had been told", word_seconds=0.2)
    for flagged_span in ((0, 0.5), (0.5, 1), (0, 1)):
        assert (
            reconcile(Reason.COMPRESSED_WORDS, flagged_span, first, second)[0]
            == "what he had been told"
        )


def test_languages_are_never_mixed_and_a_translation_never_wins():
    first, issue = (
        make_words("A questa è steposizione", probability=0.5),
        (Reason.FOREIGN_LANGUAGE, (0, 1.2)),
    )
    assert (
        reconcile(*issue, first, make_words("Aceasta este poziția a"))[0]
        == "Aceasta este poziția a"
    )
    assert reconcile(*issue, first, make_words("That would be why"))[0] == "A questa è steposizione"


@pytest.mark.parametrize(
    ("text", "start", "span"),
    [
        (" 5%", 6.0, (5.3, 6.6)),
        (" 10", 4.7, (4.7, 6.0)),
        (" 5%", 7.0, None),
        (" 105%", 6.0, None),
        (" 6%", 6.0, None),
    ],
)
def test_number_fragment_from_the_second_pass_only_extends_the_number(text, start, span):
    number, added = Word(" 105%.", 5.3, 6.0, 0.9), Word(text, start, round(start + 0.6, 1), 0.9)
    words = sorted([number, added], key=lambda word: word.start)
    items = [item for word in words for item in to_segment_words([word])]

    def merge(second):
        return merge_number_fragments(items, second, CONFIG.reconciliation)

    expected = [Word(" 105%.", *span, 0.9)] if span else words
    assert get_words(merge([items[words.index(added)]])) == expected
    assert merge([]) == merge(items) == items
