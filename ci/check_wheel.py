"""Check that the orboost which Python imports is an installed wheel, and is whole."""

import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import orboost

folder = Path(orboost.__file__).resolve().parent
assert folder.parent == Path(sysconfig.get_path("platlib")).resolve(), f"{folder} is not installed"
assert (folder / "py.typed").exists()
assert (folder / "_core" / "__init__.pyi").exists()
assert metadata.version("orboost") == orboost.__version__
needs = [need for need in metadata.requires("orboost") or [] if "extra ==" not in need]
assert [need[:5] for need in needs] == ["numpy"], needs
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    assert not sys._is_gil_enabled(), "importing orboost turned the GIL back on"
print(f"orboost {orboost.__version__} in {folder}, with the kernels {orboost._core.AVAILABLE}")
