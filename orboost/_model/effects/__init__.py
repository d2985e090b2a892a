"""What many levels and prose say of the rank, as further numeric columns for the weak learners.

Each kind of effect has one module here, and one of the same name in _training/effects/ that fits it.
Importing a kind is what lets a model file name it.
"""

from . import factors, intercepts, recency, text
from .base import Effects

__all__ = ["Effects", "factors", "intercepts", "recency", "text"]
