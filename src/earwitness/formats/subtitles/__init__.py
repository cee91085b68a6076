"""Subtitles: segments -> word sequences -> lines -> timed cues -> SRT, WebVTT or ASS."""
