"""The losses and the weak learners, each with the traits that the rest of the code asks about.

Model files hold these names.
"""

from .. import _core
from .._utils.record import record


@record
class LossSpec:
    """A loss's class in the core, and what follows from its formula."""

    kernel: type[_core.Loss]
    is_choice: bool = True  # the `loss` parameter can name it
    has_own_odds: bool = False  # P(y <= k) = logistic(2 * (threshold - H)), with no further fit
    bounds_margins: bool = False  # it is the paper's upper bound on the count of small margins
    default_cost: str | None = None  # what sets the thresholds, if the loss has none of its own


@record
class LearnerSpec:
    """A weak learner's class in the core, and what it needs."""

    kernel: type[_core.Learner]
    reads_bins: bool  # it grows trees on bins; otherwise linear terms on standardised inputs
    is_choice: bool = True  # the `weak_learner` parameter can name it
    is_published: bool = False  # "auto" means the paper's settings: no shrinkage and no sampling
    can_be_exact: bool = False  # max_bins=None gives each distinct value a bin
    draws_cuts: bool = False  # on few rows, which several workers cannot do together

    @property
    def bytes_a_cell(self) -> int:
        """Once encoded, at the least."""
        return 1 if self.reads_bins else 4


LOSSES = {
    "all": LossSpec(_core.AllLoss, has_own_odds=True, bounds_margins=True),
    "lr": LossSpec(_core.LeftRightLoss, bounds_margins=True),
    "logit": LossSpec(_core.LogitLoss, has_own_odds=True),
    "pairs": LossSpec(_core.PairwiseLoss, is_choice=False, default_cost="mae"),
}

LEARNERS = {
    "tree": LearnerSpec(_core.SymmetricTreeLearner, reads_bins=True),
    "stump": LearnerSpec(_core.StumpLearner, reads_bins=True, is_published=True, can_be_exact=True),
    "perceptron": LearnerSpec(_core.LinearLearner, reads_bins=False, is_published=True),
    "sigmoid": LearnerSpec(_core.SigmoidLearner, reads_bins=False, is_published=True),
    "smooth": LearnerSpec(_core.SmoothLearner, reads_bins=False, is_choice=False),
    "deep_tree": LearnerSpec(
        _core.DeepTreeLearner, reads_bins=True, is_choice=False, draws_cuts=True
    ),
}

FAMILY_CHOICES = ("tree", "deep_tree", "stump", "perceptron", "sigmoid", "linear")
LOSS_CHOICES = tuple(name for name, spec in LOSSES.items() if spec.is_choice)
LEARNER_CHOICES = tuple(name for name, spec in LEARNERS.items() if spec.is_choice)
