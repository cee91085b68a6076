"""Search strategies that select the tokens of one sequence."""
