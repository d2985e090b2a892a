"""Fitting the families in turn, each for as long as it adds to the blend of those before it.

With many rows they first race on a sample, and those that add nothing there go no further.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._utils.progress import ProgressBar
from ..._utils.record import record
from ..data.constraints import Constraints
from ..data.partition import Partition
from ..encoding.encoders import Encoder, learn_encoder, view_of
from ..held_out.folds import Folds
from ..held_out.runs import FoldRuns, Validation
from ..held_out.scores import HeldOut, held_out_share
from ..parameters import Parameters
from ..settings import Settings, apply_parameters
from ..specs import LEARNERS
from .blend import as_rival, weigh
from .family import Family, boost_family
from .linear import fit_linear
from .linear_inputs import LinearInputs

# The sample has this share of the rows, and at least so many. It is drawn only if it is under the
# last share, since it would otherwise cost more than it could save.
_SAMPLE_SHARE = 1 / 32
_FEWEST_SAMPLE_ROWS = 30_000
_LARGEST_SAMPLE_SHARE = 1 / 6


@record
class Race:
    """The families' automatic settings, and what they all share. The linear one has no settings."""

    families: dict[str, Settings | None]
    linear_inputs: Callable[[], LinearInputs]
    parameters: Parameters
    constraints: Constraints

    def run(self, validation: Validation) -> dict[str, Family]:
        """Fit the families that are worth it."""
        columns = None if validation.shortlists is None else np.unique(validation.shortlists)

        @functools.cache
        def encoder_for(view: int | str) -> Encoder:
            data = validation.data
            n_jobs = self.parameters.n_jobs
            return learn_encoder(view, data, self.constraints, n_jobs, columns=columns)

        names = list(self.families)
        boosted = [name for name in names if self.families[name] is not None]
        with ProgressBar(validation.data.owner, bool(self.parameters.verbose)) as bar:
            if len(boosted) > 1 and (sample := _sample_of(validation)):
                weights = weigh(self._fit(sample, names, encoder_for, None), sample.held_out)
                # The first gains most from more rows, and the linear one costs little.
                names = [name for name in names if name not in boosted[1:] or weights[name]]
            return self._fit(validation, names, encoder_for, bar)

    def _fit(
        self,
        validation: Validation,
        names: list[str],
        encoder_for: Callable[[int | str], Encoder],
        bar: ProgressBar | None,
    ) -> dict[str, Family]:
        """The linear family is quick and goes first, to give the others a rival."""
        fitted: dict[str, Family] = {}

        def report(name: str, most: int, rounds: int) -> None:
            if bar is not None:
                bar.update((len(fitted) + rounds / most) / len(names), f"{name}, round {rounds}")

        if "linear" in names:
            monotonic = self.constraints.monotonic
            fitted["linear"] = fit_linear(validation, self.linear_inputs(), monotonic)
        for place, (name, settings) in enumerate(self.families.items()):
            if settings is None or name not in names:
                continue
            seed = validation.seed ^ place << 32
            settings = apply_parameters(settings, self.parameters, validation.data, seed)
            _check_room(validation, settings)
            encoder = encoder_for(view_of(settings.learner, self.parameters.max_bins, robust=True))
            # The first to be boosted starts slowly. Blended at once, it could seem to add nothing.
            rival = None
            to_beat = fitted["linear"].best.score if "linear" in fitted else math.inf
            if fitted.keys() - {"linear"}:
                rival = as_rival([*fitted.values()], validation.held_out)
                to_beat = math.inf
            reporter = partial(report, name, settings.n_estimators)
            fitted[name] = boost_family(
                FoldRuns(validation, encoder, settings), rival, to_beat, reporter
            )
        return {name: fitted[name] for name in names}


def _check_room(validation: Validation, settings: Settings) -> None:
    data = validation.data
    spec = LEARNERS[settings.learner]
    n_folds = len(validation.folds)
    width = data.n_columns
    n_copies = 1
    if not spec.reads_bins:  # each fold also packs the rows that its search reads
        width = data.n_inputs
        n_copies += int(n_folds * min(settings.search_rows / data.train.n_rows, 1))
    elif validation.shortlists is not None:
        width = len(np.unique(validation.shortlists))
    validation.backend.check_room(width, spec.bytes_a_cell * n_copies)


def _sample_of(validation: Validation) -> Validation | None:
    """The same folds on a sample of the rows, if they are many and every fold is still of use."""
    data = validation.data
    folds = validation.folds
    share = max(_SAMPLE_SHARE, _FEWEST_SAMPLE_ROWS / data.train.n_rows)
    if share > _LARGEST_SAMPLE_SHARE or not validation.has_held_out_rows:
        return None
    rows = data.train.apply(_sampled, share, data.owner).renumbered()
    totals = rows.partitions.sum(Partition.rank_totals, len(data.classes))
    counts = None if rows.counts is None else rows.counts * totals / np.maximum(rows.totals, 1e-300)
    data = replace(data, train=replace(rows, totals=totals, counts=counts))
    sampled = Folds.of(data, folds.trains, folds.tests)
    if len(sampled.usable()) < len(folds.usable()):
        return None
    scored = held_out_share(data, sampled)
    held_out = HeldOut.in_folds(data, sampled, scored)
    return replace(validation, data=data, folds=sampled, held_out=held_out, share=scored)


def _sampled(partition: Partition, share: float, owner: str) -> Partition:
    return partition.take(partition.sampled_rows(share), owner)
