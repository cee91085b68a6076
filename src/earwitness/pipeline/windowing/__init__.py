"""Policies that cut a channel into windows and create a job for each."""
