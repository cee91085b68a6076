"""A module for each command, with its `DESCRIPTION`, `add_arguments` and `run_command`."""
