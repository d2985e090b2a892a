"""Damaged model files, and what must hold of any file that loads. The fuzzer uses `use` too."""

import base64
import contextlib
import json
import random
import warnings
import zlib

import numpy as np

from orboost import DataWarning, ORBoost, ORBoostCV, RankBoost
from orboost._estimators.load import from_bytes
from orboost._io.json import _checksum

ODD_VALUES = [
    None, True, -1, 0, 1, 2, 13, 2**31, 2**70, 1e308, -0.5, "", "tree", "category", [], [[]], [0], {},
    {"$float": "nan"}, {"$float": "inf"}, {"$array": ["<f8", [0], ""]}, {"$array": ["|O", [1], "AAAAAAAAAAA="]},
    {"$objects": [[], []]}, {"$texts": ["a", "a"]}, {"$decimal": "sNaN"}, {"$dict": [[[], 1]]}, {"$tuple": [{}]},
]  # fmt: skip


def use(data):
    """Whether the file loads. If it does, everything about the model must work."""
    try:
        model = from_bytes(data, [ORBoost, ORBoostCV, RankBoost])
    except ValueError:
        return False
    schema = model._model.schema
    stand_ins = {"time": np.datetime64(0, "s"), "duration": np.timedelta64(1, "s")}
    row = [
        [*schema.levels[j], None][0] if j in schema.levels else stand_ins.get(kind, 0.3)
        for j, kind in enumerate(schema.kinds)
    ]
    warnings.simplefilter("ignore", DataWarning)
    X = np.array([row, [None] * len(row)], dtype=object)
    assert np.isfinite(model.predict_potential(X)).all()
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict_contributions(X).shape == (2, len(row) + 1)
    assert len(model.predict(X)) == len(model.predict_interval(X)) == 2
    assert len(model.feature_importances_) == len(row)
    assert model.predict_thresholds(X).shape == (2, len(model.thresholds_))
    if model._model.calibration.held_out is not None:
        assert len(model.predict_interval(X, by_rank=True)) == 2
        assert np.isfinite(model.with_cost("mse").thresholds_).all()
    if model._model.effects.baseline is not None:
        assert np.isfinite(model.update(X, model.classes_[:2]).predict_proba(X)).all()
    return True


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def damage(original, rng):
    data, kind = bytearray(original), rng.randrange(10)
    if kind == 0:
        return original[: rng.randrange(len(data))]
    if kind == 1:
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        return bytes(data)
    document = json.loads(original)
    places = list(_places(document))
    node, key = rng.choice(places)
    if kind == 2:
        del node[key]
    elif kind == 3:
        other, other_key = rng.choice(places)
        node[key] = json.loads(json.dumps(other[other_key]))
    elif kind < 6:
        node[key] = rng.choice(ODD_VALUES)
    else:  # one element of an array, which stays well formed
        if kind < 8 and (packed := [n[k] for n, k in places if k == "$packed"]):
            own = rng.choice(packed)
            planes = bytearray(zlib.decompress(base64.b64decode(own[2])))
            planes[rng.randrange(len(planes))] = rng.randrange(256)
            own[2] = base64.b64encode(zlib.compress(planes)).decode()
            return sealed(document)
        array = rng.choice([n[k] for n, k in places if k == "$array" and n[k][2]])
        values = np.frombuffer(base64.b64decode(array[2]), array[0]).copy()
        odd = [0, 1, -1, -2, 3, 12, 255, 4095, 32767, -(2**31)]
        odd += [np.nan, np.inf, 1e29, -1e29, 5e-324] * (values.dtype.kind == "f")
        values[rng.randrange(len(values))] = np.array(rng.choice(odd)).astype(values.dtype)
        array[2] = base64.b64encode(values.tobytes()).decode()
    return sealed(document)


def sealed(document):
    """With the checksum that a forger would give it."""
    if "checksum" in document:
        with contextlib.suppress(ValueError):
            document["checksum"] = _checksum(json.dumps(document))
    return json.dumps(document).encode()


def damaged_files(folder, count):
    rng, originals = random.Random(0), [path.read_bytes() for path in sorted(folder.glob("*.json"))]
    return (damage(rng.choice(originals), rng) for _ in range(count))
