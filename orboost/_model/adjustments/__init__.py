"""What changes a row's logits, beyond the link from its potential.

Importing a kind is what lets a model file name it.
"""

from . import extrapolation, response_style, unknowns, widening

__all__ = ["extrapolation", "response_style", "unknowns", "widening"]
