"""The CPU backend: ONNX graphs built from a checkpoint, run by ONNX Runtime."""

import earwitness.runtime.onnx  # noqa: F401  (disables telemetry before onnxruntime is imported)
