"""Holding rows out, and what they decide: when to stop, the probabilities and the thresholds."""
