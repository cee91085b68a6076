"""The datasets, methods, metrics and reports of `earwitness evaluate`."""
