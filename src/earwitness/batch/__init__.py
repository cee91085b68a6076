"""Transcription of files, directories and manifests, with resumable outputs.

`BatchRunner` (runner.py) is the entry point. `BatchPlanner` decides which inputs need the model,
an executor passes them to `BatchWorker`s, and `OutputStore` writes the results.
"""
