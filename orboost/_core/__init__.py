"""The compiled core, in the fastest build that this processor can run.

ORBOOST_KERNELS=portable or avx2 forces one. Both give the same bits.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

if find_spec("._portable", __name__) is None:
    # After a plain `pip install .`, the checkout shadows the installed package, which has the builds.
    __path__ += [os.path.join(entry, *__name__.split(".")) for entry in sys.path]
    if find_spec("._portable", __name__) is None:
        raise ImportError("orboost's core is not built. Run `pip install .` in the checkout.")

_build = import_module("._portable", __name__)
AVAILABLE = ["portable"]
if _build.has_avx2() and find_spec("._avx2", __name__) is not None:
    AVAILABLE.append("avx2")
KERNELS = os.environ.get("ORBOOST_KERNELS") or AVAILABLE[-1]
if KERNELS not in AVAILABLE:
    raise ImportError(f"ORBOOST_KERNELS is {KERNELS!r}, but this machine can run only {AVAILABLE}.")
_build = import_module(f"._{KERNELS}", __name__)
globals().update({name: value for name, value in vars(_build).items() if name[0] != "_"})
