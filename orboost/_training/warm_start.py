"""Going on from an earlier model, with a batch of rows that it may or may not have seen.

A batch that repeats all the earlier rows stands for the whole of the data, as in a single run.
Otherwise it has its share of the weight: in the learning rate, the effects and the thresholds.
"""

from dataclasses import replace

import numpy as np

from .._inputs.labels import declared_classes, label_list
from .._inputs.table import describe
from .._model.calibration import BEYOND, Calibration, Link, Source
from .._model.ensemble import Ensemble, join
from .._model.model import Model
from .._model.sketch import Sketch, reach_of, smallest_keys
from .._model.thresholds import Cost
from .._utils.math import Array, distinct
from .._utils.record import record
from .data.constraints import Constraints
from .data.dataset import Dataset
from .effects.mixed_model import Overlap
from .engine.booster import Rounds
from .held_out.calibrate import with_cost
from .parameters import Parameters

_FULL_RATE_SHARE = 0.2  # of the weight; a lighter batch's rounds learn more slowly, in proportion
_MOST_STRETCH = 10  # of the potentials; a batch of a few similar rows could suggest any
# The earlier rounds are tested for monotony on so many rows, at so many values.
_PROBED_ROWS = 200
_PROBED_VALUES = 20


@record
class Drift:
    """How new rounds have moved the potentials, as a straight line."""

    stretch: float
    shift: float

    def of(self, potentials: Array) -> Array:
        return self.stretch * potentials + self.shift


@record
class Batch:
    """A fit's training rows, beside those of any earlier model."""

    earlier: Model | None
    totals: Array  # the weight of each rank, in rows
    others: Array  # the same for the earlier rows that it does not repeat
    overlap: Overlap
    sketch: Sketch  # of both together
    lacks_ranks: bool  # that the earlier model knew, so it is no fair sample

    @classmethod
    def of(cls, data: Dataset, earlier: Model | None) -> "Batch":
        totals = data.train.rows_by_rank
        keys = data.train.smallest_keys()
        seen = earlier.history.seen if earlier and earlier.history else None
        known = earlier.sketch if earlier else None
        if seen is None or known is None:  # an older model's rows are taken to be these
            lacks_ranks = earlier is not None and bool(_likely_ranks(earlier)[totals == 0].any())
            sketch = Sketch(keys, data.twin_share)
            return cls(earlier, totals, 0 * totals, Overlap(1.0, 0.0), sketch, lacks_ranks)
        # Below the end of the shorter reach, both sketches hold every hash that their rows have.
        end = min(reach_of(keys), reach_of(known.keys))
        old = known.keys[known.keys <= end]
        new = keys[keys <= end]
        n_common = len(np.intersect1d(old, new))
        repeated = min(n_common / max(len(old), 1), totals.sum() / seen.totals.sum())
        return cls(
            earlier=earlier,
            totals=totals,
            others=(1 - repeated) * seen.totals,
            overlap=Overlap(repeated=repeated, new=1 - n_common / max(len(new), 1)),
            sketch=Sketch(smallest_keys(keys, known.keys), max(data.twin_share, known.twin_share)),
            lacks_ranks=bool(seen.totals[totals == 0].any()),
        )

    @property
    def share(self) -> float:
        """Of the weight of all the rows."""
        return float(self.totals.sum() / (self.totals + self.others).sum())

    @property
    def rate_factor(self) -> float:
        return min(self.share / _FULL_RATE_SHARE, 1)

    @property
    def is_pooled(self) -> bool:
        return self.lacks_ranks or self.share < 1

    def drift(self, ensemble: Ensemble, data: Dataset) -> Drift:
        assert self.earlier is not None
        sample = data.sample().features
        old = self.earlier.ensemble.potential(sample)
        new = ensemble.potential(sample)
        stretch = new.std() / old.std() if old.std() > 0 else 1.0
        stretch = float(np.clip(stretch, 1 / _MOST_STRETCH, _MOST_STRETCH))
        return Drift(stretch, float(new.mean() - stretch * old.mean()))

    def pool(self, earlier: Array, batch: Array) -> Array:
        """Average two sets of thresholds, each by the weight of the lighter rank beside it."""
        if self.lacks_ranks:
            return earlier
        old, new = (np.minimum(totals[:-1], totals[1:]) for totals in (self.others, self.totals))
        shares = np.divide(new, old + new, out=np.full(len(new), self.share), where=new > 0)
        return np.sort(earlier + shares * (batch - earlier))

    def pool_calibration(self, own: Calibration, ensemble: Ensemble, data: Dataset) -> Calibration:
        """Average the batch's link with the earlier one. The heavier side's held-out rows stay."""
        if self.earlier is None or not self.is_pooled:
            return own
        before = self.earlier.calibration
        drift = self.drift(ensemble, data)
        share = 0.0 if self.lacks_ranks else self.share
        slope = before.link.slope / drift.stretch
        if before.held_out is None and own.held_out is not None and not self.lacks_ranks:
            return own  # the earlier link is of its training rows
        link = Link(
            slope=slope + share * (own.link.slope - slope),
            cuts=self.pool(before.link.cuts + slope * drift.shift, own.link.cuts),
            knots=drift.of(before.link.knots),
            corrections=(1 - share) * before.link.corrections,
        )
        is_light = self.share <= 0.5 or self.lacks_ranks or own.source is Source.FEW_ROWS
        is_better = before.source is Source.FEW_ROWS and not self.lacks_ranks
        if before.held_out is None or own.held_out is None or is_better or not is_light:
            return replace(own, link=link)
        held_out = replace(before.held_out, centers=drift.of(before.held_out.centers))
        return replace(before, link=link, held_out=held_out)

    def earlier_thresholds(self, cost: Cost | None, key: str) -> Array | None:
        """The earlier model's thresholds for this cost, if they are to be pooled and are known."""
        if self.earlier is None or not self.is_pooled:
            return None
        assert self.earlier.history is not None
        if self.earlier.calibration.held_out is not None:
            return with_cost(self.earlier, cost).thresholds
        seen = self.earlier.history.seen
        return self.earlier.thresholds if self.lacks_ranks or (seen and seen.cost == key) else None


def _likely_ranks(model: Model) -> Array:
    """Whether a model gives each rank any probability."""
    edge = model.link.slope * model.ensemble.max_abs_potential + BEYOND
    return np.diff(np.clip(model.link.cuts, -edge, edge), prepend=-edge, append=edge) > 0


def check_warm_start(earlier: Model, parameters: Parameters) -> None:
    assert earlier.history is not None
    ranks = parameters.ranks
    classes = label_list(earlier.classes)
    for name, was, now in [
        ("loss", earlier.history.loss, parameters.loss),
        ("weak_learner", earlier.history.learner, parameters.weak_learner),
        ("ranks", classes, classes if ranks is None else label_list(declared_classes(ranks))),
    ]:
        if was != now:
            raise ValueError(
                f"{name} cannot change from {was!r} to {now!r} under warm_start. "
                "Set warm_start=False to begin again."
            )


def count_new_rounds(earlier: Model, parameters: Parameters) -> int:
    assert earlier.history is not None
    given = parameters.n_estimators
    done = len(earlier.ensemble)
    total = earlier.history.automatic.n_estimators if isinstance(given, str) else given
    if total < done:
        raise ValueError(
            f"n_estimators is {total}, but under warm_start it must be at least "
            f"the {done} rounds already fitted."
        )
    return total - done


def with_idle_rounds(earlier: Model, n_rounds: int, cost: Cost | None) -> Model:
    """Add terms that are zero everywhere, for a batch that can teach nothing."""
    history = earlier.history
    zero = earlier.ensemble.between(0, 1).scaled(0)
    assert history is not None
    rounds = np.minimum(np.arange(len(earlier.ensemble) + n_rounds), len(earlier.ensemble) - 1)
    names = ("train_loss", "eval_loss", "eval_metric", "thresholds")
    longer = {n: values[rounds] for n in names if (values := getattr(history, n)) is not None}
    model = earlier if earlier.calibration.held_out is None else with_cost(earlier, cost)
    ensemble = join([earlier.ensemble, *[zero] * n_rounds])
    return replace(model, ensemble=ensemble, history=replace(history, **longer))


def past_rounds(earlier: Model, data: Dataset) -> Rounds:
    history = earlier.history
    assert history is not None
    unknown = np.full(len(history.train_loss), np.nan)
    losses = [history.train_loss, unknown if history.eval_loss is None else history.eval_loss]
    thresholds = history.thresholds[:, np.flatnonzero(data.train.totals)[:-1]]
    return Rounds(earlier.ensemble, np.column_stack(losses), thresholds)


def refuse_broken_constraints(earlier: Model, data: Dataset, constraints: Constraints) -> None:
    """Refuse a new constraint that the earlier terms, which stay as they are, break."""
    _refuse_broken_monotony(earlier, data, constraints.monotonic)
    trees = earlier.ensemble.trees
    linear = earlier.ensemble.linear
    if constraints.interactions is not None:
        by_term = np.split(trees.feature, trees.split_starts[1:-1])
        by_term += [linear.inputs["feature"][term[:-1] != 0] for term in linear.directions]
        if not all(map(constraints.interactions.allow, by_term)):
            raise ValueError(
                "The rounds that are already fitted break interaction_cst. "
                "Set warm_start=False to begin again."
            )


def _refuse_broken_monotony(earlier: Model, data: Dataset, constraint: Array) -> None:
    if not constraint.any():
        return
    sample = data.sample().features
    rows = sample.block(0, min(sample.n_rows, _PROBED_ROWS)).astype(np.float64)
    for j in np.flatnonzero(constraint).tolist():
        values = distinct(np.ascontiguousarray(sample.column(j)), None)[0]
        grid = values[np.linspace(0, len(values) - 1, min(len(values), _PROBED_VALUES)).astype(int)]
        probe = rows.copy()
        potentials = np.empty((len(grid), len(rows)))
        for value, potential in zip(grid, potentials, strict=True):
            probe[:, j] = value
            earlier.ensemble.fill(probe, potential)
        if (constraint[j] * np.diff(potentials, axis=0) < 0).any():
            raise ValueError(
                f"{describe(data.schema.names, j)} is under monotonic_cst, but the rounds that are "
                "already fitted break that. Set warm_start=False to begin again."
            )
