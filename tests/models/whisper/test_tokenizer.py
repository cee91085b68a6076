from hypothesis import given
from hypothesis import strategies as st

from earwitness.text.words import group_words, has_letters

from helpers.whisper import END_OF_TEXT


def test_encode_treats_special_tokens_as_text(model):
    tokenizer = model("tiny").tokenizer
    tokens = tokenizer.encode(" <|endoftext|> żółć 你好")
    assert max(tokens) < END_OF_TEXT
    assert tokenizer.decode(tokens) == " <|endoftext|> żółć 你好"


@given(st.text("日本語です。ภาษาไทยที่हिन्दी ļū, “x1”", min_size=1, max_size=30))
def test_words_from_split_on_unicode_cover_the_text_and_its_tokens(model, text):
    tokenizer = model("tiny").tokenizer
    tokens = tokenizer.encode(text)
    words = group_words(tokenizer.split_on_unicode(tokens))
    assert "".join(word for word, _ in words) == text
    assert sum(count for _, count in words) == len(tokens)
    assert len(words) == 1 or all(has_letters(word) for word, _ in words)
