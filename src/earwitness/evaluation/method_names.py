"""The values of `earwitness evaluate --method`, apart from their slow-to-import implementation."""

METHODS = {
    "plain": "Greedy Whisper, with nothing removed",
    "skip": "Whisper's own rule: no-speech probability over 0.6 and log-probability under -1",
    "threshold": "A no-speech probability over 0.5 rejects the window",
    "vad": "Silero VAD with faster-whisper's settings, then skip",
    "bag": "skip, then sentences that Whisper hallucinated on --bag-data are removed",
    "always": "Hallucination space projection on every window",
    "gated": "Projection only where the no-speech probability reaches the gate",
    "two-layer": "gated, at its layer and the one before",
    "sentences": "plain, then the published sentence filter",
    "default": "earwitness: VAD, loop repair and verification",
}
PROJECTING_METHODS = ("always", "gated", "two-layer")
