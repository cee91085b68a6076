"""Voice activity detection (VAD), and the segmentation of audio into windows of speech."""
