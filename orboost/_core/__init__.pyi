from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

_Array: TypeAlias = np.ndarray[Any, Any]
_Arrays: TypeAlias = tuple[_Array, ...]

AVAILABLE: list[str]
KERNELS: str

# src/base/constants.pxi explains these.
BYTE_BINS: int
MAX_BINS: int
MASK_BYTES: int
MAX_DEPTH: int
MAX_LEAVES: int
MAX_PATH: int
STRATA: int
CHECKPOINT_ROUNDS: int
MISSING_LEFT: int
MISSING_RIGHT: int
BY_CATEGORY: int
NUMBER_INPUT: int
MISSING_INPUT: int
POTENTIAL_GRID: float
INPUT_GRID: float
INPUT_LIMIT: float
DRAW_RANGE: float
SUM: int
MAXIMUM: int
BEST: int

FITS: int
INPUT: np.dtype[np.void]
BYTE_TEST: np.dtype[np.void]
TEST: np.dtype[np.void]

def has_avx2() -> bool: ...
def exp_in_place(values: _Array) -> None: ...
def log_in_place(values: _Array) -> None: ...
def hash_cells(x: _Array, factors: _Array) -> _Array: ...
def hash_rows(seed: int, first: int, n: int) -> _Array: ...
def bin_rows(x: _Array, cuts: SortedCuts, bins: _Array) -> None: ...
def sorted_places(segments: _Array, n_segments: int) -> tuple[_Array, _Array]: ...
def scatter(source: _Array, places: _Array, target: _Array) -> None: ...
def add_linear(x: _Array, inputs: _Array, coefficients: _Array, totals: _Array) -> None: ...
def zero_table(n_tables: int, n_columns: int, dtype: Any = ...) -> _Array: ...
def standardise_rows(x: _Array, inputs: _Array, z: _Array) -> None: ...
def cheapest_ranks(
    group_starts: _Array, ranks: _Array, weights: _Array, cost: _Array
) -> _Array: ...
def add_squared_errors(
    scores: _Array, ranks: _Array, cuts: _Array, every: int, errors: _Array
) -> None: ...

class OddsFit:
    def __init__(self, z: _Array, weights: _Array, starts: _Array, ridge: float) -> None: ...
    def minimise(self, slopes: _Array, cuts: _Array, n_steps: int) -> None: ...

class SortedCuts:
    def __init__(self, cuts: _Array, starts: _Array, padding: int) -> None: ...

class Cancelled(Exception): ...

class Cancellation:
    def set(self) -> None: ...

class Barrier:
    def __init__(self, size: int) -> None: ...

class Communicator:
    def __init__(self, cancellation: Cancellation) -> None: ...
    def check(self) -> None: ...
    def total(self, values: _Array) -> _Array: ...
    def largest(self, value: float) -> float: ...

class _Peers(Protocol):
    place: int
    size: int
    def allreduce(self, values: _Array, how: int) -> None: ...
    def reduce_scatter(self, values: _Array, bounds: list[int]) -> None: ...

class ThreadCommunicator(Communicator):
    def __init__(
        self, cancellation: Cancellation, barrier: Barrier, thread: int, peers: _Peers | None = None
    ) -> None: ...

class Rows:
    def __init__(
        self,
        starts: _Array,
        segment_weight: _Array,
        weights: _Array | None,
        keys: _Array,
        potential: _Array,
        sources: _Array | None = None,
    ) -> None: ...

class Config:
    def __init__(
        self,
        *,
        learning_rate: float,
        subsample: float,
        max_features: float,
        search_share: float,
        min_samples_leaf: float,
        l2_regularization: float,
        max_depth: int,
        max_cuts: int,
        seed: int,
        packs_pairs: bool,
        has_few_rows: bool,
        searched_strata: int,
        threshold_rounds: int,
    ) -> None: ...

class Columns:
    def store_at(self, places: _Array) -> None: ...
    def limit_interactions(
        self, feature_of: _Array, groups: _Array, most_features: int
    ) -> None: ...

class BinnedColumns(Columns):
    def __init__(
        self,
        bins: _Array,
        constraint: _Array,
        usable: _Array,
        n_bins: _Array,
        typical_bin: _Array,
        categorical: _Array,
    ) -> None: ...

class ScaledColumns(Columns):
    def __init__(self, z: _Array, constraint: _Array, usable: _Array) -> None: ...

class TreeRecords(NamedTuple):
    n_splits: _Array
    symmetric: bool
    splits: _Array
    values: _Array
    weights: _Array
    gains: _Array

class LinearRecords(NamedTuple):
    directions: _Array
    weights: _Array
    slope: float

class Loss:
    def __init__(self, rows: Rows, comm: Communicator, reports_value: bool) -> None: ...

class AllLoss(Loss): ...
class LeftRightLoss(Loss): ...
class PairwiseLoss(Loss): ...
class LogitLoss(Loss): ...

class Learner:
    def __init__(self, loss: Loss, columns: Columns, config: Config) -> None: ...

class StumpLearner(Learner): ...
class SymmetricTreeLearner(Learner): ...
class DeepTreeLearner(Learner): ...
class LinearLearner(Learner): ...
class SigmoidLearner(Learner): ...
class SmoothLearner(Learner): ...

class Design:
    n_rows: int
    n_columns: int
    def __init__(
        self,
        dense: _Array,
        n_sparse: int,
        starts: _Array,
        columns: _Array,
        values: _Array | None = None,
        row_values: _Array | None = None,
    ) -> None: ...
    def add_predictions(self, coefficients: _Array, fits: _Array, totals: _Array) -> None: ...

class RidgeSolver:
    def __init__(
        self,
        design: Design,
        comm: Communicator,
        target: _Array,
        weights: _Array,
        fits: _Array,
        total_weight: float,
    ) -> None: ...
    def column_sums(self, by_row: _Array, squared: bool = False) -> _Array: ...
    def solve(
        self, penalties: _Array, coefficients: _Array, tolerance: float, max_steps: int
    ) -> int: ...

class EarlyStopping:
    def __init__(
        self,
        patience: float = ...,
        patience_share: float = 0,
    ) -> None: ...
    def record(self, losses: _Array, rounds_each: int = 1) -> None: ...
    @property
    def should_stop(self) -> bool: ...
    @property
    def rounds_since_best(self) -> int: ...

class Booster:
    def __init__(self, learner: Learner, config: Config) -> None: ...
    def start(self, checkpoint: int, thresholds: _Array | None) -> None: ...
    def retune(self, config: Config, column_shares: _Array | None = None) -> None: ...
    @property
    def held_out_loss(self) -> float: ...
    def replay(self, values: _Array, magnitude: float) -> None: ...
    def advance(
        self, n_rounds: int, stopping: EarlyStopping
    ) -> tuple[TreeRecords | LinearRecords, _Array, _Array]: ...

class Forest:
    def __init__(
        self,
        trees: _Arrays,
        byte_tests: _Array,
        places: _Array,
        column_slots: _Array,
        cuts: _Array,
        cut_starts: _Array,
    ) -> None: ...

class Predictor:
    def __init__(
        self, features: _Array, forest: Forest, tables: _Arrays, linear: _Arrays
    ) -> None: ...
    def __call__(self, x: _Array, potential: _Array, is_compact: bool) -> None: ...

class Explainer:
    def __init__(self, trees: _Arrays, weights: _Array) -> None: ...
    def nodes(self, tree: int) -> list[tuple[int, int, int, float]]: ...
    def add_variances(self, by_feature: _Array) -> None: ...
    def add_contributions(
        self, x: _Array, shares: _Array, quadrature: _Array, comm: Communicator
    ) -> None: ...

class FactorSide:
    def __init__(
        self,
        starts: _Array,
        others: _Array,
        by_row: list[_Array],
        n_coordinates: int,
    ) -> None: ...
    def sweep(
        self,
        other: tuple[_Array, _Array],
        prior_means: _Array,
        prior_precisions: _Array,
        noise_precisions: _Array,
        means: _Array,
        variances: _Array,
        stride: float,
        comm: Communicator,
    ) -> tuple[_Array, _Array]: ...

def score_pairs(
    means_by_side: list[_Array],
    variances_by_side: list[_Array],
    codes_by_side: list[_Array],
    fits: _Array,
) -> _Array: ...
def sum_neighbours(starts: _Array, others: _Array, table: _Array) -> _Array: ...
def multiply(left: _Array, right: _Array) -> _Array: ...
def fit_tilts(
    observed: _Array,
    expected: _Array,
    precision: _Array,
    tilts: _Array,
    most_steps: int,
    covariance: _Array | None = None,
) -> None: ...
def absorb_effects(
    places: _Array,
    targets: _Array,
    weights: _Array,
    times: _Array,
    penalties: _Array,
    noise: float,
    level: float,
    gain: float,
    states: _Array,
    is_fixed: _Array,
    trail: _Array | None = None,
) -> _Array: ...
def absorb_factors(
    places: _Array,
    targets: _Array,
    weights: _Array,
    noise: float,
    means: _Array,
    variances: _Array,
    is_fixed: _Array,
    trail: _Array | None = None,
) -> None: ...

LARGEST_LOGIT: float
LEAST_CHANCE: float
LEAST_SPREAD: float

def link_logits(
    potentials: _Array, slope: float, cuts: _Array, knots: _Array, corrections: _Array
) -> _Array: ...
def cumulative_of(logits: _Array) -> _Array: ...
def deep_ranks(cumulative: _Array, least: _Array) -> _Array: ...
def tilted_logits(cumulative: _Array, tilts: _Array, mean_kept: float) -> _Array: ...
def crossing_potentials(logits: _Array, cuts: _Array, slope: float) -> _Array: ...
def solve_definite(matrix: _Array, target: _Array) -> _Array: ...
def add_products(z: _Array, scales: _Array, sums: _Array) -> None: ...
