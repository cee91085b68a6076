"""The stages that turn one recording into a transcript, for any model family."""
