"""Words, sentences and language codes."""
