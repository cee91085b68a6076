import pytest

from earwitness.text.words import group_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" It's $3.50, isn't it?", [" It's", " $3.50,", " isn't", " it?"]),
        (" « Bonjour » , dit-il !", [" « Bonjour » ,", " dit-il !"]),
        (" ¿Qué tal? Kods X7-K9", [" ¿Qué", " tal?", " Kods", " X7-K9"]),
        ("我用iPhone15。「好」", ["我", "用", "iPhone15。", "「好」"]),
        ("เด็กน้ำ", ["เด็", "ก", "น้ำ"]),
    ],
)
def test_group_words_attaches_punctuation_and_splits_unspaced_scripts(text, expected):
    assert [word for word, _ in group_words((character, 1) for character in text)] == expected
