"""Fitting the effects of levels and of prose, so that no training row sees its own label."""
