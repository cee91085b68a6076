"""The penalties that subtitle layout minimizes, and the penalty of a break between two words."""

import re
from dataclasses import dataclass

from earwitness.text.sentences import SENTENCE_END
from earwitness.text.words import UNSPACED


@dataclass(frozen=True)
class PenaltyConfig:
    """How much each property of a layout hinders the reader, on one arbitrary scale."""

    sentence_break: float = 0.0
    clause_break: float = 1.0
    phrase_break: float = 2.0  # before a conjunction
    word_break: float = 4.0
    bound_word_break: float = 8.0  # between words that belong together
    within_word_break: float = 20.0  # added to the above; worse than any imbalance
    cue_break_factor: float = 1.6  # multiplies a break's penalty if it ends a cue
    cue: float = 2.5  # for each cue, so that a sentence that fits stays whole
    full_cue: float = 3.0  # times the squared fill ratio, so that a long sentence is split evenly
    interior_stop: float = 3.0  # for a sentence end, or a second of pause, within a cue
    brief_cue: float = 8.0  # for a cue that the next one replaces before it can be read
    short_fragment: float = 5.0  # for a part of a sentence that fills little of one line
    orphan_word: float = 40.0  # for one word of a longer sentence that is alone in its cue
    isolated_word: float = 6.0  # for one that is alone on its line, or split from its sentence
    imbalance: float = 18.0  # a break at a comma is worth a line about half as long as the other


PENALTIES = PenaltyConfig()

_CLOSING_MARKS = "\"'”’»)]）」』】》 "
# Subtitles differ from `SENTENCE_END` in these marks. The Armenian, Myanmar and Khmer full stops
# end a sentence. The full-width period does not, since it is also a decimal point.
_SENTENCE_END_OVERRIDES = {"։": True, "။": True, "។": True, "．": False}
_CLAUSE_ENDS = frozenset(",;:—–，、；：،؛")
_UNCLOSED_BRACKET = re.compile(r"[(“«（「『《][^)”»）」』》]*$")
_ABBREVIATION = re.compile(r"(Mrs?|Ms|Dr|Prof|St|Sra?|Mme|vs|[A-HJ-Z]|(\w\.)+\w)\.")


def _build_word_sets(**words_by_language: str) -> dict[str, frozenset[str]]:
    return {language: frozenset(words.split()) for language, words in words_by_language.items()}


# Conjunctions and relative pronouns, which should start a line and not end one.
_CONJUNCTIONS = _build_word_sets(
    en="and but or so because although though while when where which who whose if unless until",
    de="und aber oder weil dass wenn ob obwohl während sondern",
    es="y pero o porque aunque que cuando donde si mientras",
    fr="et mais ou parce car que qui quand où si lorsque dont",
    it="e ma o perché che quando dove se mentre",
    nl="en maar of omdat als wanneer terwijl",
    pt="e mas ou porque embora que quando onde enquanto",
    zh="但是 但 可是 所以 因为 因為 如果 而且 而 然后 然後 或者 并且 並且",
    th="และ แต่ หรือ เพราะ ซึ่ง ถ้า เมื่อ",
)
# Articles, possessives and prepositions, which belong with the word after them.
_PROCLITICS = _build_word_sets(
    en="a an the my your his our their its of to in on at for with from by into as very i",
    de="der die das den dem des ein eine einen einem einer von zu zum zur in im am mit für",
    es="el la los las un una mi tu su sus de del a al en con por para",
    fr="le la les un une des du mon ma mes son sa ses de à au aux en dans pour avec sur par je",
    it="il lo la i gli le un una di del della a al in nel con per da",
    nl="de het een mijn van te in op met voor naar",
    pt="o a os as um uma de do da em no na com por para",
    zh="在 把 被 从 從 对 對 和 与 與 或 也",
    th="การ ความ ใน ของ จะ ไม่ ผู้",
)
_PARTICLES = frozenset("的了着著过過们們吗嗎呢吧")  # Chinese; they belong with the word before


def compute_break_penalty(before: str, after: str, language: str) -> float:
    """Return the penalty of a line break between two words, which include their leading spaces."""
    word, next_word = before.strip(), after.strip()
    final_character = word.rstrip(_CLOSING_MARKS)[-1:]
    if _SENTENCE_END_OVERRIDES.get(final_character, SENTENCE_END.match(final_character)):
        if _ABBREVIATION.fullmatch(word):
            return PENALTIES.word_break if word.count(".") > 1 else PENALTIES.bound_word_break
        return PENALTIES.clause_break if next_word[0].islower() else PENALTIES.sentence_break
    # Thai ends a clause with a space, as does Chinese without punctuation.
    if final_character in _CLAUSE_ENDS or (
        after[0] == " " and UNSPACED.match(final_character) and UNSPACED.match(next_word)
    ):
        return PENALTIES.clause_break
    word, conjunctions = word.lower(), _CONJUNCTIONS.get(language, ())
    if (
        word in conjunctions
        or word in _PROCLITICS.get(language, ())
        or final_character.isdigit()
        or next_word[0] in _PARTICLES
        or _UNCLOSED_BRACKET.search(word)
    ):
        return PENALTIES.bound_word_break
    return PENALTIES.phrase_break if next_word.lower() in conjunctions else PENALTIES.word_break
