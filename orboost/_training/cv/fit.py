"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._inputs.table import read_table
from ..._model.model import Model, with_cost
from ..._model.thresholds import read_optional_cost
from ..._utils.math import Array
from ..._utils.progress import ProgressBar
from ..._utils.threads import resolve_jobs
from ..booster import encode
from ..dataset import Dataset, prepare
from ..encoders import learn_encoder, view_of
from ..parameters import Parameters, resolve_seed
from ..partition import LocalPartitions, Partition, read_partition
from ..settings import Settings, apply_parameters, family_settings
from .blend import blend
from .family import Family, Validation, boost_family
from .folds import HeldOut, make_folds


def fit_cv(
    X: Any, y: Any, sample_weight: Any, groups: Any, parameters: Parameters, owner: str
) -> tuple[Model, Array]:
    partitions = LocalPartitions(read_partition((X, y, sample_weight)))
    data = prepare(partitions, None, parameters, owner)
    partition: Partition = partitions.partition
    cost = read_optional_cost(parameters.cost, len(data.classes))
    seed = resolve_seed(parameters.random_state)
    folds = make_folds(parameters.cv, partition, X, y, groups, seed)
    settings = family_settings(parameters, data)
    is_validated = bool(folds)
    if not is_validated:  # one plain fit, judged on its own rows
        folds = [(np.arange(partition.n_rows), np.arange(partition.n_rows))]
        rounds = min(30 + partition.n_rows // 20, 200)
        settings = {name: replace(own, n_estimators=rounds) for name, own in settings.items()}
    held_out = HeldOut.of(partition, folds)
    validation = Validation(
        partition, len(data.classes), folds, held_out, parameters.early_stopping_rounds,
        resolve_jobs(parameters.n_jobs), _core.Cancellation(),
    )  # fmt: skip
    families = _boost_families(validation, settings, parameters, data, seed)
    model, potential = blend(families, held_out, data, is_validated)
    # A row's is the mean over the folds that held it out, and NaN if none did.
    times = np.bincount(held_out.rows, minlength=partition.n_rows) * is_validated
    by_row = np.bincount(held_out.rows, potential, partition.n_rows) / np.where(
        times, times, np.nan
    )
    if partition.kept is not None:  # no fold model saw the rows of weight zero
        kept = by_row
        by_row = model.ensemble.potential(Features(read_table(X), data.schema, owner))
        by_row[partition.kept] = kept
    return with_cost(model, cost), by_row


def _boost_families(
    validation: Validation,
    automatic: dict[str, Settings],
    parameters: Parameters,
    data: Dataset,
    seed: int,
) -> dict[str, Family]:
    families: dict[str, Family] = {}
    partition, encoded_view, alone = (
        validation.partition,
        None,
        _core.Communicator(validation.cancellation),
    )

    def report(name: str, most: int, rounds: int) -> None:
        bar.update((len(families) + rounds / most) / len(automatic), f"{name}, round {rounds}")

    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        for name, own in automatic.items():
            settings = apply_parameters(own, parameters, data, seed ^ len(families) << 32)
            view = view_of(settings.learner, parameters.max_bins, robust=True)
            if view != encoded_view:
                encoded_view = view
                encoder = learn_encoder(view, data, parameters.monotonic_cst, validation.n_threads)
                shard = encode([(partition, 0, partition.n_rows)], encoder, seed, alone)
            reporter = partial(report, name, settings.n_estimators)
            families[name] = boost_family(validation, shard, encoder, settings, reporter)
    return families
