"""From what the user gave to a dataset: ranks, weights, repeated rows, columns and constraints."""
