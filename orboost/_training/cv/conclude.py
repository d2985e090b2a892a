"""From the blend's held-out sums to a whole model, and to the way that it scores those rows."""

from dataclasses import replace

from ..._inputs.schema import FEW_LEVELS
from ..._model.adjustments.response_style import ResponseStyle, mapped_potential
from ..._model.adjustments.varying import Varying, shifted_cumulative
from ..._model.calibration import Calibration, Link
from ..._model.model import Model
from ..._model.sketch import Sketch
from ..._model.thresholds import Cost
from ..._utils.math import Array, from_cumulative
from ..._utils.record import record
from ..data.constraints import Constraints, is_additive_model
from ..effects.fitting import Fitting
from ..held_out.calibrate import (
    calibrate_few_rows,
    calibrate_folds,
    calibrate_shifts,
    decide,
    with_row_conformity,
)
from ..held_out.runs import Validation
from ..parameters import Parameters
from .blend import Blended
from .extrapolation import fit_extrapolation
from .response_style import fit_tilts, is_better, rater_columns
from .scoring import Scorer, Scores, variances_of
from .varying import fit_shifts
from .widening import fit_widening

# A rater's tilts say a little of the mean rank that the effects do not. On rating logs, undoing 0.5
# to 1 of their move was better than none, and this was best.
_MEAN_KEPT = 0.7


@record
class _Calibrated:
    """A model's calibration and adjustments, and what they make of the held-out rows."""

    calibration: Calibration
    scorer: Scorer
    scores: Scores  # of the held-out rows that the driver has
    varying: Varying | None = None

    def logits(self) -> Array:
        return self.scores.logits(self.calibration.link)

    def probabilities(self) -> Array:
        return from_cumulative(shifted_cumulative(self.logits(), 0.0))


def conclude(
    validation: Validation,
    blended: Blended,
    fitting: Fitting,
    parameters: Parameters,
    constraints: Constraints,
    cost: Cost | None,
) -> tuple[Model, Scorer]:
    """Calibrate the blend, with whatever else the held-out rows show to help.

    The validation's partitions must have the blend's sums.
    """
    data = validation.data
    ensemble = blended.ensemble
    is_additive = is_additive_model(parameters, constraints)
    # A rater's style interacts with every feature.
    may_tilt = validation.has_held_out_rows and constraints.interactions is None and not is_additive
    raters = rater_columns(data.schema) if may_tilt else []
    best = _calibrated(validation, blended, fitting, constraints, raters)
    if parameters.varying_thresholds and validation.has_held_out_rows:
        # Tilts take up a part of what trees can learn better, and may leave the rest too faint for
        # them to find. So the trees start once from no tilts, and once from those of many levels.
        starts = [best]
        if best.scorer.style is not None:
            many = [j for j in raters if data.schema.unseen_code(j) > FEW_LEVELS]
            starts = [_calibrated(validation, blended, fitting, constraints, [])]
            tilted = _calibrated(validation, blended, fitting, constraints, many)
            starts += [] if tilted.scorer.style is None else [tilted]
        for start in starts:
            best = _with_shifts(validation, parameters, constraints, start, best)
    calibration = best.calibration
    adjustments = tuple(filter(None, (best.scorer.style, best.scorer.widening)))
    if adjustments or best.varying:
        calibration = with_row_conformity(calibration, best.logits(), validation.held_out)
    thresholds, varying = decide(calibration, best.varying, cost, ensemble)
    # An additive model is its scorecard, which has no points beyond its tables.
    extrapolation = None if is_additive else fit_extrapolation(data, calibration)
    model = Model(
        schema=data.schema, effects=data.effects, classes=data.classes, ensemble=ensemble,
        thresholds=thresholds, calibration=calibration, blend=blended.summary, varying=varying,
        adjustments=(extrapolation, *adjustments) if extrapolation else adjustments,
        sketch=Sketch(data.train.smallest_keys(), data.twin_share),
    )  # fmt: skip
    return model, best.scorer


def _calibrated(
    validation: Validation,
    blended: Blended,
    fitting: Fitting,
    constraints: Constraints,
    raters: list[int],
) -> _Calibrated:
    """Fit the link, the response styles of any of these columns, and the widening."""
    data = validation.data
    held_out = validation.held_out
    ensemble = blended.ensemble
    if not validation.has_held_out_rows:
        few = calibrate_few_rows(held_out, blended.potential, data.train.totals, ensemble)
        return _Calibrated(few, Scorer(few.link), Scores(blended.potential))
    calibration = calibrate_folds(held_out, blended.potential, data.train.totals, ensemble)
    found = _Calibrated(calibration, Scorer(calibration.link), Scores(blended.potential))
    link = calibration.link
    mean_kept = _MEAN_KEPT
    if constraints.monotonic.any():  # only a plain tilt of a plain link keeps rows in order
        link = Link(link.slope, link.cuts)
        mean_kept = 0.0
    if tilts := fit_tilts(validation, blended, raters, link, mean_kept, fitting.cutoffs):
        potential = mapped_potential(link, tilts.logits)
        calibration = calibrate_folds(held_out, potential, data.train.totals, ensemble)
        style = ResponseStyle(tilts.by_column, mean_kept, link, fitted=calibration.link)
        offsets = tilts.logits - calibration.link.logits(potential)
        scorer = Scorer(calibration.link, style, tilts.by_entry)
        found = _Calibrated(calibration, scorer, Scores(potential, offsets))
    if fitting.has_variance and (
        widened := fit_widening(validation, found.logits(), validation.read(variances_of))
    ):
        widening, factors = widened
        scorer = replace(found.scorer, widening=widening)
        found = _Calibrated(calibration, scorer, replace(found.scores, factors=factors))
    return found


def _with_shifts(
    validation: Validation,
    parameters: Parameters,
    constraints: Constraints,
    start: _Calibrated,
    best: _Calibrated,
) -> _Calibrated:
    """Let the thresholds vary from `start`. If that is no better than the best so far, return that."""
    fitted = fit_shifts(validation, parameters, constraints, start.scorer, start.logits())
    if fitted is None:
        return best
    by_fold, by_row = fitted
    scorer = replace(start.scorer, shifts=by_fold)
    shifted = _Calibrated(start.calibration, scorer, replace(start.scores, shifts=by_row))
    held_out = validation.held_out
    if not is_better(best.probabilities(), shifted.probabilities(), held_out, least=0.0):
        return best
    return replace(
        shifted, varying=calibrate_shifts(by_fold.for_new_rows, shifted.logits(), held_out)
    )
