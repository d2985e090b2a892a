"""Builds the core: once for any processor and, on x86-64, once more for AVX2.

ORBOOST_DEBUG=1 turns on bounds checks.
"""

import os
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DEBUG = os.environ.get("ORBOOST_DEBUG") == "1"
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
PLATFORM = os.environ.get("_PYTHON_HOST_PLATFORM") or sysconfig.get_platform()
VARIANTS = ["_portable", "_avx2"] if PLATFORM.endswith(("x86_64", "amd64")) else ["_portable"]

# Nothing here may change a result: no fused multiply-add, and no reordering of sums.
GCC_FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": DEBUG,
    "initializedcheck": DEBUG,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


class BuildCore(build_ext):
    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        folder = "build/debug" if DEBUG else "build/release"
        for extension in self.extensions:
            (in_c,) = cythonize([extension], build_dir=folder, compiler_directives=DIRECTIVES)
            extension.sources = in_c.sources
            flags = [*MSVC_FLAGS] if msvc else [*GCC_FLAGS, "-g" if DEBUG else "-g0"]
            if extension.name.endswith("_avx2"):
                flags.append("/arch:AVX2" if msvc else "-mavx2")
            extension.extra_compile_args = flags
        self.parallel = len(self.extensions)
        super().build_extensions()


extensions = [
    Extension(
        f"orboost._core.{variant}",
        [f"src/{variant}.pyx"],
        include_dirs=["src"],
        depends=glob("src/*/*.h"),
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )
    for variant in VARIANTS
]

setup(
    cmdclass={"build_ext": BuildCore},
    ext_modules=extensions,
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
