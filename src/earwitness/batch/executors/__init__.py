"""Executors that run batch tasks: inline, in worker processes, or on Ray."""
