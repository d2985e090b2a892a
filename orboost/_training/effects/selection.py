"""Choosing the factors of the mixed model: the columns whose levels differ in their mean target.

Some other columns join the mixed model in bins, as covariates, so that what they explain does not
blur the effects.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._model.effects.table import MISSING
from ..._utils.math import Array, agreement
from ..data.dataset import Dataset, Totals
from ..encoding.shard import RowRange, gather
from ..engine.backend import Backend
from ..engine.ridge import Share
from ..held_out.forward import N_EARLY_BLOCKS
from .covariates import choose_covariates
from .cross_fit import ALL_ROWS, CrossFit
from .mixed_model import Factor, MixedFit, MixedModel

_VARIANCE_ROUNDS = 6  # of Schall's iteration, which has settled by then
# In standard errors, for a column to get effects, for its missing values to get one, and for trees
# to split on it. The last is highest because it is tried with every covariate.
_LEAST_EVIDENCE = 2.5
_LEAST_MISSING_EVIDENCE = 3.0
_LEAST_INTERACTION = 4.0


def fit_levels(
    data: Dataset, backend: Backend, fits: CrossFit, factors: list[Factor], totals: Totals
) -> MixedFit:
    """Fit those of the factors whose levels differ in their mean target."""
    if not factors:
        return MixedFit([], [], [], {}, 0.0)
    covariates, offsets = choose_covariates(data.sample(), factors, totals)
    size = len(factors) + len(covariates), sum(factor.n_levels for factor in factors)
    return backend.on_workers(data, partial(_fit, factors, covariates, offsets, fits, totals), size)


def _fit(
    factors: list[Factor],
    covariates: list[Factor],
    offsets: dict[Factor, Array],
    fits: CrossFit,
    totals: Totals,
    comm: _core.Communicator,
    ranges: Sequence[RowRange],
) -> MixedFit:
    """Let columns join the model for as long as its residuals show that their levels differ."""
    share = Share.of(comm, ranges, totals)
    for covariate, by_bin in offsets.items():
        explained = by_bin[gather(ranges, covariate.codes, np.int32)]
        share = replace(share, target=(share.target - explained).astype(share.target.dtype))
    codes = {factor: gather(ranges, factor.codes, np.int32) for factor in (*factors, *covariates)}
    joined = {f: f.keeps_missing for f in factors if f.keeps_missing is not None}
    by_presence: list[int] = []
    has_grown = False  # until it has, the fit only shows which columns are to join
    while True:
        # A column's trend joins only with its levels, or it could hide those of another column.
        absent = {factor.features for factor in factors if factor not in joined}
        present = [covariate for covariate in covariates if covariate.features not in absent]
        model = MixedModel(share, {one: codes[one] for one in (*joined, *present)}, fits)
        residuals = model.fit(_VARIANCE_ROUNDS if has_grown else 1)
        new = {}
        waiting = [factor for factor in factors if factor not in joined]
        for factor in waiting:
            differs = _missing_differs(share, residuals, codes[factor], factor)
            score = evidence(share, residuals, codes[factor], factor.n_levels)
            if differs or score > _LEAST_EVIDENCE:
                new[factor] = differs
            if differs and not factor.pairs and factor.n_levels > 1:
                # The missing values' own effect would make all the other levels seem to agree.
                is_present = codes[factor] != factor.n_codes - 1
                mean = share.mean(residuals * is_present) / max(share.mean(is_present), 1e-12)
                centred = np.where(is_present, residuals - np.float32(mean), 0)
                if evidence(share, centred, codes[factor], factor.n_levels) <= _LEAST_EVIDENCE:
                    by_presence.append(factor.features[0])
        new = new or {factor: False for factor in waiting if factor.earlier}
        if not new:
            break
        joined |= new
        has_grown = True
        del model
    # If each level lies in one fold (patients, with groups=patient), its held-out effect is always
    # 0. Such a factor helped to estimate the others, but gives the trees no column.
    usable = [
        f for f in factors if joined.get(f, True) or f.earlier or fits.in_time or model.is_seen(f)
    ]
    own = {factor.features for factor in factors}
    sides = [
        _side(share, codes[covariate]) for covariate in present if covariate.features not in own
    ]
    interacting = [
        factor.features[0]
        for factor in usable
        if not factor.pairs
        and any(
            evidence(share, residuals * side, codes[factor], min(factor.n_levels, _core.MAX_BINS))
            > _LEAST_INTERACTION
            for side in sides
        )
    ]
    effects = model.ridge.coefficients[:, N_EARLY_BLOCKS if fits.in_time else ALL_ROWS].copy()
    return MixedFit(
        levels=model.levels({factor: joined[factor] for factor in usable if factor in joined}),
        candidates=[f.features[0] for f in factors if not f.pairs and f.n_levels > 1],
        interacting=interacting,
        covariates={one: effects[model.spans[one]] for one in present} | offsets,
        intercept=float(effects[-1]),
        by_presence=tuple(by_presence),
    )


def _side(share: Share, codes: Array) -> Array:
    """Whether each row is in the upper half of a covariate, centred."""
    is_upper = codes > share.mean(codes)
    return is_upper.astype(np.float32) - np.float32(share.mean(is_upper))


def _missing_differs(share: Share, residuals: Array, codes: Array, factor: Factor) -> bool:
    """Whether a column's missing values have another mean residual than its other rows."""
    if factor.earlier is not None:
        return bool(factor.earlier.table["effects"][MISSING])
    is_missing = codes == factor.n_codes - 1
    terms = (
        share.weights * (residuals - share.mean(residuals)) * (is_missing - share.mean(is_missing))
    )
    return share.sum(terms) ** 2 > _LEAST_MISSING_EVIDENCE**2 * share.sum(terms**2) + 1e-12


def evidence(share: Share, values: Array, codes: Array, n_levels: int) -> float:
    """Test whether the first n_levels differ in their mean value. Returns standard errors."""
    terms = share.weights * (values - share.mean(values))
    groups = np.minimum(codes, n_levels)
    powers = np.ones(len(codes)), terms, terms**2, (terms**2) ** 2
    return agreement(*(share.sums(power, groups, n_levels + 1)[:-1] for power in powers))
