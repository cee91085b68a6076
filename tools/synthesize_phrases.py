"""Synthesize the phrases that Whisper hallucinates most, for training by `earwitness ground`.

Usage: python tools/synthesize_phrases.py src/earwitness/training/no_speech_gate/phrases
It requires piper-tts.
"""

import json
import sys
from itertools import cycle
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICES = (
    "en/en_US/john/medium/en_US-john-medium.onnx",
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "en/en_GB/cori/high/en_GB-cori-high.onnx",
)
FREQUENT_PHRASES = (
    "Thank you.",
    "You.",
    "Thanks for watching!",
    "Bye.",
    "So.",
    "Okay.",
    "Oh.",
    "Yeah.",
)
OTHER_PHRASES = (
    *("Thank you very much.", "Thank you for watching.", "Please subscribe.", "The end."),
    *("I'm sorry.", "I don't know.", "See you next time.", "Bye-bye.", "Music.", "Applause."),
    *("I'll be right back.", "Let's go.", "Oh my God.", "All right.", "Thanks.", "Hello."),
    *("I'm going to go.", "Good night.", "What?", "Hey!", "Come on."),
)


def load_voice(name: str) -> PiperVoice:
    """Download and load a Piper voice."""
    model, config = (
        hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")
    )
    return PiperVoice.load(model, config)


def synthesize_phrase(voice: PiperVoice, text: str, path: Path) -> None:
    """Write `text` to `path` as Opus."""
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    frame = av.AudioFrame.from_ndarray(0.7 * samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = voice.config.sample_rate, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libopus", 16_000, layout="mono", bit_rate=24_000)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def write_phrases(directory: Path) -> None:
    """Write each frequent phrase in every voice, each other phrase in one, and a manifest."""
    voices = [load_voice(name) for name in VOICES]
    frequent = [(text, voice) for text in FREQUENT_PHRASES for voice in voices]
    rows = []
    for index, (text, voice) in enumerate([*frequent, *zip(OTHER_PHRASES, cycle(voices))]):
        rows.append({"audio": f"{index:02}.opus", "text": text, "language": "en"})
        synthesize_phrase(voice, text, directory / rows[-1]["audio"])
    (directory / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    write_phrases(Path(sys.argv[1]))
