"""Fitting ORBoostCV: folds, families of weak learner, and their blend."""
