"""Fine-tune a checkpoint to generate no text on non-speech: `earwitness ground`."""
