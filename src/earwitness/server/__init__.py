"""The HTTP server: OpenAI's audio API, and an upload page.

The path of a request: routes.py -> uploads.py -> schemas.py -> inference_thread.py ->
transcription.py, which builds the body or the stream events with responses.py.
"""
