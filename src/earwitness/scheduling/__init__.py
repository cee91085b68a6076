"""Cooperative scheduling of tasks from many requests on one model runner. It does no I/O."""
