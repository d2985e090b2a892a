"""Running the core on the rows, wherever they are: boosting runs and ridge regressions."""
