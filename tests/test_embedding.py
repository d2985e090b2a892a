import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import orboost


def run(program, folder):
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=folder
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


HOME = f"import sys; sys.path.insert(0, {str(Path(orboost.__file__).parents[1])!r})\n"


def test_importing_and_fitting_disturb_nothing(tmp_path):
    program = """
import logging, os, signal, threading, warnings, numpy as np

def state():
    return (dict(os.environ), list(sys.path), list(warnings.filters), np.geterr(), np.get_printoptions(),
            signal.getsignal(signal.SIGINT), threading.active_count(), list(logging.root.handlers),
            np.random.get_state()[1].tolist(), sys.getrecursionlimit(), 5e-324 * 2)

before, loaded = state(), set(sys.modules)
import orboost
assert state() == before
orboost.ORBoostCV(n_estimators=5, random_state=None).fit(*orboost.datasets.make_ordinal(100))
assert state() == before
roots = {name.partition(".")[0] for name in set(sys.modules) - loaded} - set(sys.stdlib_module_names)
assert {root for root in roots if "cython" not in root and "cyutility" not in root} <= {"orboost", "numpy"}, roots
if os.path.exists("/proc/self/maps"):
    assert not any(name in open("/proc/self/maps").read() for name in ("libgomp", "libomp", "libiomp"))
"""
    assert run(HOME + program, tmp_path) == ""


def test_a_copy_vendored_under_another_name_works(tmp_path):
    copy = tmp_path / "host" / "ordinal"
    shutil.copytree(Path(orboost.__file__).parent, copy)
    for build in Path(orboost._core._build.__file__).parent.glob("_*.*"):
        if build.suffix in (".so", ".pyd"):
            shutil.copy(build, copy / "_core")
    program = """
import pickle, sys
sys.modules["orboost"] = None
from host import ordinal
X, y = ordinal.datasets.make_ordinal(200)
model = pickle.loads(pickle.dumps(ordinal.ORBoostCV(n_estimators=20).fit(X, y)))
model.save("model.json")
print(type(model).__module__, ordinal.metrics.mae(y, ordinal.load("model.json").predict(X)) < 1)
"""
    assert run(program, tmp_path).split() == ["host.ordinal", "True"]


@pytest.mark.parametrize(
    ("extra", "package"), [("plot", "matplotlib"), ("onnx", "onnx"), ("dask", "distributed")]
)
def test_a_missing_package_names_the_extra(extra, package, tmp_path):
    program = f"""
sys.modules[{package!r}] = None
try:
    import orboost.{extra}
except ImportError as error:
    print(error)
"""
    assert f"orboost[{extra}]" in run(HOME + program, tmp_path)
