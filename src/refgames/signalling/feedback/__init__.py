"""Games in which the target is shown after each round, so that both agents can remember the last few."""
