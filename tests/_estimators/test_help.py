"""What help() shows."""

import doctest
import inspect
import re
from importlib import import_module

import pytest

NEEDS = {
    "orboost.ORBoost": "numpy",
    "orboost.ORBoostCV": "numpy",
    "orboost.RankBoost": "numpy",
    "orboost.dask.DaskORBoost": "distributed",
    "orboost.reduction.ReductionClassifier": "sklearn",
}


@pytest.fixture(params=NEEDS)
def cls(request):
    pytest.importorskip(NEEDS[request.param])
    module, _, name = request.param.rpartition(".")
    return getattr(import_module(module), name)


def section(cls, title):
    """The type of each entry that has a meaning under it."""
    text = inspect.getdoc(cls).split(f"{title}\n{'-' * len(title)}\n")[1].split("\n\n")[0]
    return dict(re.findall(r"(?m)^(\w+) : (.+)\n    \S", text))


def test_every_parameter_has_a_type_a_default_and_a_meaning(cls):
    entries, parameters = section(cls, "Parameters"), inspect.signature(cls).parameters
    assert list(entries) == list(parameters)
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty:
            assert eval(entries[name].split(", default=")[1]) == parameter.default


def test_every_fitted_attribute_is_listed(cls):
    declared = {name for base in cls.__mro__ for name in inspect.get_annotations(base)}
    fitted = {name for name in {*dir(cls), *declared} if re.fullmatch(r"[a-z]\w*_", name)}
    assert set(section(cls, "Attributes")) == fitted


def test_the_example_runs(cls):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(cls), {}, cls.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted


def test_the_source_can_be_found(cls):
    assert f"class {cls.__name__}(" in inspect.getsource(cls)
