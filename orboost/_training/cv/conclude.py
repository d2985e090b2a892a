"""From the blend's held-out sums to a whole model, and to what it says of those rows."""

from dataclasses import replace

from ..._model.adjustments.response_style import ResponseStyle, mapped_potential
from ..._model.calibration import Link
from ..._model.model import Model
from ..._model.prediction import Prediction, row_logits
from ..._model.sketch import Sketch
from ..._model.thresholds import Cost
from ..data.constraints import Constraints, is_additive_model
from ..effects.fitting import Fitting
from ..held_out.calibrate import (
    calibrate_few_rows,
    calibrate_folds,
    calibrate_shifts,
    decide,
    with_row_depths,
)
from ..held_out.runs import Validation
from ..parameters import Parameters
from .blend import Blended
from .response_style import fit_tilts
from .varying import fit_shifts
from .widening import fit_widening

# A rater's tilts say a little of the mean rank that the effects do not. On rating logs, undoing 0.5
# to 1 of their move was better than none, and this was best.
_MEAN_KEPT = 0.7


def conclude(
    validation: Validation,
    blended: Blended,
    fitted: Fitting,
    parameters: Parameters,
    constraints: Constraints,
    cost: Cost | None,
) -> Prediction:
    """Calibrate the blend, with whatever else the held-out rows show to help.

    Returns the model's prediction of the held-out rows.
    """
    data, held_out, ensemble = validation.data, validation.held_out, blended.ensemble
    potential, totals = blended.potential, data.train.totals
    calibrate = calibrate_folds if validation.is_honest else calibrate_few_rows
    calibration = calibrate(held_out, potential, totals, ensemble)
    scales = offsets = widening = factors = varying = shifts = None
    # A rater's scale interacts with every feature.
    is_free = constraints.interactions is None and not is_additive_model(parameters, constraints)
    if validation.is_honest and is_free:
        link, mean_kept = calibration.link, _MEAN_KEPT
        if constraints.monotonic.any():  # only a plain tilt of a plain link keeps rows in order
            link, mean_kept = Link(link.slope, link.cuts), 0.0
        if tilts := fit_tilts(validation, blended, link, mean_kept, fitted.cutoffs):
            logits = tilts.logits
            potential = mapped_potential(link, logits)
            calibration = calibrate_folds(held_out, potential, totals, ensemble)
            scales = ResponseStyle(
                by_column=tilts.by_column, mean_kept=mean_kept, link=link, fitted=calibration.link
            )
            offsets = logits - calibration.link.logits(potential)
    if (views := fitted.variance) is not None:
        uncertainty = views[1 + held_out.folds if len(views) > 1 else 0, held_out.rows].astype(
            float
        )
        widening = fit_widening(
            held_out, row_logits(calibration.link, potential, offsets, None), uncertainty
        )
        widening = replace(widening, is_pooled=fitted.cutoffs is not None)
        factors = widening.factors(uncertainty)
    if scales or widening or parameters.varying_thresholds:
        logits = row_logits(calibration.link, potential, offsets, factors)
        may_vary = parameters.varying_thresholds and validation.is_honest
        if may_vary and (
            varied := fit_shifts(validation, parameters, constraints, potential, logits)
        ):
            logits, shifts = logits + varied[1], varied[1]
            varying = calibrate_shifts(varied[0], logits, held_out)
        if scales or widening or varying:
            calibration = with_row_depths(calibration, logits, held_out)
    thresholds, varying = decide(calibration, varying, cost, ensemble)
    model = Model(
        schema=data.schema,
        effects=data.effects, classes=data.classes, ensemble=ensemble, thresholds=thresholds,
        calibration=calibration, blend=blended.summary, varying=varying,
        adjustments=tuple(part for part in (scales, widening) if part is not None),
        sketch=Sketch(data.train.smallest_keys(), data.twin_share),
    )  # fmt: skip
    return Prediction(model, potential, offsets, factors, shifts)
