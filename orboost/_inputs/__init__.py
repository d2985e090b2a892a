"""Reading and checking what a user passes: features, labels and weights."""
