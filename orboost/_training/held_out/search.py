"""How much of the data the folds' trees search for their splits, set anew at each check.

With many rows, a sample finds the early splits as well as all the rows would. It grows once the trees
take more from its noise than from what the other rows bear out. Likewise, columns that the latest
trees have left idle are drawn less often, though never so seldom that they cannot come back.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..engine.booster import Rounds
from ..settings import Settings

# From so many training rows, the first sample has half of them. Beyond that it grows as their fourth
# root, since a larger table bears out finer splits. With fewer rows, the rounds draw bags instead.
_FEWEST_ROWS = 24_000
# It grows by this factor at each check at which the other rows bear out under half of its gain, up to
# about the share of the rows that a bag would have.
_GROWTH = 1.5
_LEAST_BORNE_OUT = 0.5
_MOST_STRATA = 22
# A column is always kept once it has this part of an even share of the splits.
_BUSY_SHARE = 0.7
_LEAST_COLUMN_SHARE = 0.25


def with_first_strata(settings: Settings, n_rows: float) -> Settings:
    """The settings of a run on so many training rows. The sample takes the place of a bag."""
    if not settings.samples_search or n_rows < _FEWEST_ROWS:
        return settings
    n_sampled = _FEWEST_ROWS / 2 * math.sqrt(math.sqrt(n_rows / _FEWEST_ROWS))
    n_strata = math.ceil(_core.STRATA * n_sampled / n_rows)
    return replace(settings, subsample=1.0, searched_strata=n_strata)


def next_strata(n_strata: int, latest: Sequence[Rounds]) -> int:
    """The strata to search from now on, given each fold's rounds since the last check."""
    claimed, borne_out = np.concatenate([rounds.gains for rounds in latest]).mean(axis=0)
    if borne_out >= _LEAST_BORNE_OUT * claimed:
        return n_strata
    return min(math.ceil(_GROWTH * n_strata), _MOST_STRATA)


def column_shares(before: Array | None, latest: Sequence[Rounds], n_columns: int) -> Array:
    """How often to keep each column from now on, given how often it was kept for the latest rounds."""
    used = np.concatenate([rounds.ensemble.trees.feature for rounds in latest])
    uses = np.bincount(used, minlength=n_columns) / (1 if before is None else before)
    usual = uses.sum() / max(np.count_nonzero(uses), 1)
    return np.clip((uses + 1) / (_BUSY_SHARE * usual + 1), _LEAST_COLUMN_SHARE, 1)
