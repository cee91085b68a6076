"""The interface between the pipeline and a model family."""
