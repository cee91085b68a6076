"""Find suspect spans of a hypothesis, decode them again, and reconcile the two passes."""
