"""What differs between platforms, as far as it can be shown on any one. ci/platforms runs on others."""

import functools
import sys

import golden
import numpy as np
import pytest

pytestmark = pytest.mark.xdist_group("platforms")


@pytest.fixture(scope="module")
def fingerprint():
    return golden.fingerprint()


def test_this_platform_fits_the_pinned_bits(fingerprint):
    assert fingerprint == golden.EXPECTED


class WindowsNumPy:
    """NumPy as it was on Windows before version 2, where an integer of no stated type has 32 bits."""

    def __getattr__(self, name):
        value = getattr(np, name)
        makes_integers = {
            "arange",
            "array",
            "asarray",
            "full",
            "cumsum",
            "sum",
            "append",
            "where",
            "repeat",
            "tile",
        }
        return functools.partial(self.narrowed, value) if name in makes_integers else value

    @staticmethod
    def narrowed(function, *args, **kwargs):
        def is_wide(value):
            if isinstance(value, list | tuple):
                return any(map(is_wide, value))
            return isinstance(value, type | np.dtype) or getattr(value, "itemsize", 0) == 8

        result = function(*args, **kwargs)
        if getattr(result, "dtype", None) != np.int64 or is_wide([*args, *kwargs.values()]):
            return result
        return result.astype(np.int32) if np.abs(result).max(initial=0) < 2**31 else result


def test_integers_of_32_bits_by_default_give_the_same_bits(fingerprint, monkeypatch):
    # The first fingerprint has imported all that it needs.
    for name, module in list(sys.modules.items()):
        if name.startswith("orboost.") and "._core" not in name and hasattr(module, "np"):
            monkeypatch.setattr(module, "np", WindowsNumPy())
    assert golden.fingerprint() == fingerprint
