"""Helpers that know nothing of ordinal regression."""
