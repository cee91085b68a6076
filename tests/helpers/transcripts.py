"""Synthetic transcripts, in which every word has the same duration."""

import random
import re

from earwitness import LeftOut, Review, Segment, Transcript, Word
from earwitness.text.words import group_words

PROSE = [
    "The ferry leaves at half past seven, so please be on the pier ten minutes early.",
    "Thank you.",
    "If the wind turns to the north before noon, the skipper will take the long way round the "
    "islands and we shall not be back until after dark.",
    "Did anyone remember the tickets?",
    "I will bring them, along with a flask of coffee and the map that Dr. Hale lent us in May.",
    "No.",
    "We saw seals on the rocks the last time but they slid into the water as soon as the engine "
    "started",
]
UNSPACED = {
    "zh": "天气很好，所以我们去附近的公园散步，看了YouTube上的《新视频》，花了3.5个小时。",
    "ja": "天気が良かったので、ちょっと公園でYouTubeの「新しいニュース」を見ました。",
    "th": "วันนี้อากาศดีมากเราจึงออกไปเดินเล่นที่สวนสาธารณะใกล้บ้านและดู YouTube ด้วยกันอย่างมีความสุขจริงๆ",
}


def make_segment(text, start=0.0, pace=0.3, language="en", speaker=None):
    """Return a segment whose words (characters, in unspaced scripts) last `pace` seconds each."""
    text = text if language in UNSPACED else f" {text}"
    words = [
        Word(word, round(start + k * pace, 3), round(start + (k + 1) * pace, 3), 0.9)
        for k, (word, _) in enumerate(group_words((c, 1) for c in re.findall(" ?[^ ]", text)))
    ]
    return Segment(start, words[-1].end, text, language, words, speaker=speaker)


def make_long_transcript(hours, sentences=PROSE, language="en", pace=0.3):
    """Return about 10,000 words per hour, with a left-out or review item every minute or two."""
    rng, transcript, seconds = random.Random(0), Transcript(duration=hours * 3600.0), 0.0
    while seconds < transcript.duration - 30:
        segment = make_segment(rng.choice(sentences), round(seconds, 2), pace, language)
        transcript.segments.append(segment)
        seconds = segment.end + rng.choice([0, 0.2, 0.5, 1])
        if (draw := rng.random()) < 0.03:
            transcript.review.append(Review(segment.start, segment.end, "unsure words"))
        elif draw < 0.06:
            transcript.left_out.append(
                LeftOut(seconds, seconds + 2, " Bye.", "words without speech")
            )
            seconds += 2
    return transcript
