"""A fitted model, and everything that it computes."""
