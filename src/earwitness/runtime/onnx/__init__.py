"""ONNX graph construction and inference sessions."""

import os

# ONNX Runtime reads this when it is imported, and would otherwise report usage to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
