"""The model families, and the registry that maps a model name to one."""
