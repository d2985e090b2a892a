"""The settings of one boosting run, and what "auto" means."""

import math
from dataclasses import field, fields, replace
from typing import Any

from .. import _core
from .._model.model import Automatic
from .._utils.record import record
from .data.constraints import is_additive
from .data.dataset import Dataset
from .parameters import Parameters
from .specs import LEARNERS

_PACKED_ROWS = 2**17, 2**24  # src/learners/packed.pxi explains the range
_FEW_ROWS = 16_000  # with more, a deep tree has no node that is small enough to draw its cuts
_MOST_SMOOTH_CELLS = 2**26  # beyond this, the sigmoids' dense inputs take gigabytes
_MOST_SMOOTH_FLAGS = 400  # each category is one more input, of four bytes a row
# With no held-out rows to stop them, fold models get few rounds: one more for each so many rows.
_UNCHECKED_ROUNDS = (30, 200)
_ROWS_AN_UNCHECKED_ROUND = 20

_PUBLISHED = Automatic(500, learning_rate=1.0, subsample=1.0, max_features=1.0, max_depth=6)
# A single run's most rounds stay fixed, so that its time is linear in the rows. More rows bear a
# longer path, so the rate rises as their fourth root, over this range of them.
_MOST_ROUNDS = 600
_LEAST_RATE = 0.05
_RATE_ROWS = (1000, 256_000)
_DEPTH_FROM_ROWS = {1200: 6, 600: 5, 0: 4}  # about 20 rows a leaf, where each depth begins
_SAMPLED_SHARE = 0.7  # of the rows and of the columns, in each round
_FEWEST_DRAWN_COLUMNS = 8  # a symmetric tree can combine only those that it draws


@record
class Settings:
    """One run's settings, with nothing left as "auto". Most are the parameters of the same name."""

    loss: str = "all"
    learner: str = "tree"
    n_estimators: int = 500
    learning_rate: float = 1.0
    subsample: float = 1.0
    max_features: float = 1.0
    max_depth: int = 6
    max_cuts: int = _core.MAX_BINS  # of a feature, that one symmetric tree may choose from
    min_samples_leaf: float = 1.0
    l2_regularization: float = 3.0
    reports_loss: bool = True  # if not, the mean loss of each round is not computed
    seed: int = 0
    n_rows: int = 1  # of training, over all the workers
    # A ramped setting starts from its value here and rises to the one above, so that noisy data,
    # which stops early, gets small and simple steps, and clean data soon gets large ones.
    ramp_from: dict[str, float] = field(default_factory=dict)
    ramp_rounds: int = 60  # after which the rate, the cuts and the leaves have doubled
    search_rows: int = 2**62  # about the most rows that the search for a linear term reads
    # A symmetric tree may search fewer columns, and with many rows only so many of their strata. Its
    # leaves are still set on all the rows. held_out/search.py decides how many.
    samples_search: bool = False
    searched_strata: int = 0
    threshold_rounds: int = 1  # between two refits of the logistic loss's thresholds

    @property
    def has_few_rows(self) -> bool:
        return self.n_rows < _FEW_ROWS

    def config(self) -> _core.Config:
        return _core.Config(
            learning_rate=self.learning_rate,
            subsample=self.subsample,
            max_features=self.max_features,
            search_share=min(self.subsample, self.search_rows / self.n_rows),
            min_samples_leaf=self.min_samples_leaf,
            l2_regularization=self.l2_regularization,
            max_depth=self.max_depth,
            max_cuts=self.max_cuts,
            seed=self.seed,
            packs_pairs=_PACKED_ROWS[0] < self.n_rows <= _PACKED_ROWS[1],
            has_few_rows=self.has_few_rows,
            searched_strata=self.searched_strata,
            threshold_rounds=self.threshold_rounds,
        )

    def ramped(self, rounds: int) -> dict[str, Any]:
        """The values of the settings that have ramps, once those have risen for so many rounds."""
        growth = 1 + rounds / self.ramp_rounds
        now = {}
        for name, first in self.ramp_from.items():
            value = first + int(growth).bit_length() - 1 if name == "max_depth" else first * growth
            now[name] = min(getattr(self, name), type(getattr(self, name))(value))
        return now


def automatic_settings(learner: str, data: Dataset) -> Automatic:
    """What "auto" means for a single run. Size is summed weight, so a weight acts as a count."""
    if LEARNERS[learner].is_published:
        return _PUBLISHED
    size = data.train.size
    (fewest, most) = _RATE_ROWS
    return Automatic(
        n_estimators=_MOST_ROUNDS,
        learning_rate=_LEAST_RATE * math.sqrt(math.sqrt(min(max(size, fewest), most) / fewest)),
        subsample=_SAMPLED_SHARE,
        max_features=_feature_share(data),
        max_depth=max(depth for rows, depth in _DEPTH_FROM_ROWS.items() if size >= rows),
    )


def _feature_share(data: Dataset) -> float:
    return min(1.0, max(_SAMPLED_SHARE, _FEWEST_DRAWN_COLUMNS / data.n_columns))


# The families' settings were tuned together on the benchmark sets. Each starts with small steps,
# and its most rounds bound the time of a fit and of a prediction.
_SAMPLED_SEARCH_ROWS = 1000  # with fewer, it is mostly chance that leaves a column idle
_HASTY_ROWS = 50_000  # beyond, the trees' first rate rises as the fourth root of the rows
_FOLD_MODEL = Settings(
    loss="logit", subsample=_SAMPLED_SHARE, reports_loss=False, threshold_rounds=4
)
_FAMILIES = {
    "tree": replace(
        _FOLD_MODEL,
        n_estimators=600,
        learning_rate=0.3,
        max_depth=7,
        ramp_from={"learning_rate": 0.03, "max_depth": 4, "max_cuts": 16},
        ramp_rounds=50,
    ),
    "deep_tree": replace(
        _FOLD_MODEL,
        learner="deep_tree",
        n_estimators=200,
        learning_rate=0.25,
        subsample=0.8,
        max_depth=16,
        max_cuts=32,
        ramp_from={"learning_rate": 0.05},
        ramp_rounds=30,
    ),
    "sigmoid": replace(
        _FOLD_MODEL,
        learner="smooth",
        n_estimators=300,
        ramp_from={"learning_rate": 0.15},
        ramp_rounds=20,
        search_rows=3000,
    ),
    **{
        name: replace(
            _FOLD_MODEL, learner=name, n_estimators=1500, ramp_from={"learning_rate": 0.2}
        )
        for name in ("stump", "perceptron")
    },
}


def family_settings(
    parameters: Parameters, data: Dataset, is_wide: bool, is_validated: bool
) -> dict[str, Settings | None]:
    """The settings of ORBoostCV's fold models, by family. The linear one is not boosted."""
    names = parameters.weak_learners
    if isinstance(names, str):
        names = ["tree", "deep_tree"]
        is_small = data.train.n_rows * data.n_inputs <= _MOST_SMOOTH_CELLS
        if is_small and not is_wide and data.n_inputs <= data.n_columns + _MOST_SMOOTH_FLAGS:
            names.append("sigmoid")
        names.append("linear")
        if is_additive(parameters):  # a step function of each feature, which a scorecard can show
            names = ["tree"]
    loss = _FOLD_MODEL.loss if parameters.loss == "auto" else parameters.loss
    families = _FAMILIES | {"tree": fold_tree_settings(parameters, data)}
    changes: dict[str, Any] = {"loss": loss}
    if not is_validated:
        rounds = _UNCHECKED_ROUNDS[0] + data.train.n_rows // _ROWS_AN_UNCHECKED_ROUND
        changes["n_estimators"] = min(rounds, _UNCHECKED_ROUNDS[1])
    return {
        str(name): replace(families[name], **changes) if name in families else None
        for name in names
    }


def fold_tree_settings(parameters: Parameters, data: Dataset) -> Settings:
    """The settings for the family of that name, and for the trees that move a threshold from row to row."""
    settings = _FAMILIES["tree"]
    haste = math.sqrt(math.sqrt(max(data.train.n_rows / _HASTY_ROWS, 1)))
    ramp_from = settings.ramp_from | {"learning_rate": haste * settings.ramp_from["learning_rate"]}
    settings = replace(settings, max_features=_feature_share(data), ramp_from=ramp_from)
    if parameters.subsample == parameters.max_features == "auto":
        settings = replace(settings, samples_search=data.train.n_rows >= _SAMPLED_SEARCH_ROWS)
    # More levels on a single feature would mostly follow its noise.
    return replace(settings, max_depth=2) if is_additive(parameters) else settings


def apply_parameters(
    settings: Settings, parameters: Parameters, data: Dataset, seed: int
) -> Settings:
    """Override automatic settings with those that the user gave."""
    given = {
        name: type(getattr(settings, name))(getattr(parameters, name))
        for name in (entry.name for entry in fields(Automatic))
        if not isinstance(getattr(parameters, name), str)
    }
    for name in ("min_samples_leaf", "l2_regularization"):
        given[name] = float(getattr(parameters, name)) * data.train.weight_scale
    ramp_from = {name: first for name, first in settings.ramp_from.items() if name not in given}
    return replace(settings, seed=seed, n_rows=data.train.n_rows, ramp_from=ramp_from, **given)
