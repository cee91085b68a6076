import numpy as np

from earwitness.asr.language_prior import LanguagePrior
from earwitness.asr.window import SpeechWindow

from helpers.audio import make_noise


def test_select_language_overrules_the_prior_only_with_strong_evidence():
    short, long = (SpeechWindow.from_samples(make_noise(seconds)) for seconds in (1, 6))
    weak_scores = {"en": np.log(0.1), "la": np.log(0.85)}
    assert LanguagePrior().select_language(weak_scores, short) == "la"
    prior = LanguagePrior().add_speech("en", 60)
    assert prior.select_language(weak_scores, short) == "en"
    assert prior.select_language({"en": np.log(0.01), "zh": np.log(0.98)}, long) == "zh"
