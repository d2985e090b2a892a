"""Build abi3 wheels for other platforms with zig, and check their tags, architecture and symbols.

`ci/wheels` and `ci/platforms` run this, and install what it needs.
"""

import argparse
import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import abi3info
import lief

ROOT = Path(__file__).resolve().parents[1]
# zig's target for each platform tag. Both name the oldest system on which the wheel runs.
TARGETS = {
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "musllinux_1_2_x86_64": "x86_64-linux-musl",
    "musllinux_1_2_aarch64": "aarch64-linux-musl",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
    "win_arm64": "aarch64-windows-gnu",
}
STABLE_ABI = {
    symbol.name
    for symbol, item in (abi3info.FUNCTIONS | abi3info.DATAS).items()
    if (item.added.major, item.added.minor) <= (3, 11)
}
# All that the core may take from a C library. None of these rounds differently on another system.
C_FUNCTIONS = re.compile(
    r"_*(mem(cpy|move|set|cmp|chr)|b(cmp|zero)|str(len|cmp|ncmp|chr|rchr)|[mc]alloc|realloc|free|qsort"
    r"|(sqrt|rint|floor|ceil|trunc|frexp|ldexp|fmin|fmax)f?|sched_yield|nanosleep|clock_gettime"
    r"|vsnprintf|memset_(pattern16|chk)|stack_chk_(fail|guard)|chkstk_darwin|cxa_finalize|assert_(fail|rtn)|dyld_stub_binder)"
)
WINDOWS_LIBRARIES = re.compile(r"(?i)(python3|kernel32|api-ms-win-crt-.*)\.dll")


def run(*words: object, **options: Any) -> None:
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, **options)


def unpacked_without_core(scratch: Path) -> Path:
    """With a compiler that does nothing, a build gives the C sources and a wheel of all the rest."""
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, scratch)
    for name in ("src", "orboost"):
        shutil.copytree(ROOT / name, scratch / name, ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    quiet = {"env": os.environ | {"CC": "true", "LDSHARED": "true"}, "stdout": subprocess.DEVNULL}
    run("build", "--wheel", "--no-isolation", cwd=scratch, **quiet)
    shutil.unpack_archive(next(scratch.glob("dist/*.whl")), scratch / "unpacked", "zip")
    return scratch / "unpacked"


def cores_of(tag: str) -> list[str]:
    variants = ["_portable", "_avx2"] if TARGETS[tag].startswith("x86_64") else ["_portable"]
    suffix = "pyd" if tag.startswith("win") else "abi3.so"
    return [f"orboost/_core/{variant}.{suffix}" for variant in variants]


def platform_flags(tag: str, scratch: Path, windows_include: Path | None) -> list[object]:
    """Python's limited API is the same on every 64-bit Unix, so this machine's headers serve those."""
    if not tag.startswith("win"):
        late = ["-undefined", "dynamic_lookup"] if tag.startswith("macosx") else []
        return [f"-I{sysconfig.get_path('include')}", "-fPIC", *late]
    exports = scratch / f"{tag}.def"
    exports.write_text("\n".join(["LIBRARY python3.dll", "EXPORTS", *sorted(STABLE_ABI), ""]))
    machine = "arm64" if tag == "win_arm64" else "i386:x86-64"
    run("ziglang", "dlltool", "-m", machine, "-d", exports, "-l", scratch / f"{tag}.lib")
    return [f"-I{windows_include}", "-DMS_WIN64", scratch / f"{tag}.lib"]


def build(tag: str, scratch: Path, arguments: argparse.Namespace) -> Path:
    tree = shutil.copytree(scratch / "unpacked", scratch / tag)
    setup = (ROOT / "setup.py").read_text().partition("GCC_FLAGS = ")[2]
    flags = ast.literal_eval(setup.partition("\n")[0])
    flags += ["-w", "-s", "-shared", "-DNDEBUG", "-DPy_LIMITED_API=0x030B0000", "-Isrc"]
    flags += platform_flags(tag, scratch, arguments.windows_include)
    for core in cores_of(tag):
        variant = Path(core).name.partition(".")[0]
        wide = ["-mavx2"] if variant == "_avx2" else []
        built = (
            scratch / f"{tag}-built" / Path(core).name
        )  # the linker leaves other files beside it
        built.parent.mkdir(exist_ok=True)
        source = f"build/release/src/{variant}.c"
        run(
            "ziglang",
            "cc",
            "-target",
            TARGETS[tag],
            source,
            *flags,
            *wide,
            "-o",
            built,
            cwd=scratch,
        )
        shutil.copy(built, tree / core)
    (notes,) = tree.glob("*.dist-info/WHEEL")
    notes.write_text(re.sub("Tag: .*", f"Tag: cp311-abi3-{tag}", notes.read_text()))
    run("wheel", "pack", tree, "--dest-dir", arguments.output, stdout=subprocess.DEVNULL)
    return arguments.output / f"{notes.parent.stem}-cp311-abi3-{tag}.whl"


def faults_of(core: Any, tag: str, name: str) -> list[str]:
    """What would keep a compiled module from loading on the platform that its tag names."""
    kind = "PE" if tag.startswith("win") else "MACHO" if tag.startswith("macosx") else "ELF"
    machine = "X86_64" if TARGETS[tag].startswith("x86_64") else "ARM64"
    found = core.format.name, core.abstract.header.architecture.name
    if found != (kind, machine):
        return [f"is {found}"]
    if kind == "PE":
        needs = [
            entry.name for one in core.imports if one.name == "python3.dll" for entry in one.entries
        ]
        faults = [
            f"needs {one.name}" for one in core.imports if not WINDOWS_LIBRARIES.fullmatch(one.name)
        ]
    else:
        needs = [
            symbol.name.removeprefix("_" * (kind == "MACHO")) for symbol in core.imported_symbols
        ]
        faults = []
    faults += [
        f"needs {one}" for one in needs if one not in STABLE_ABI and not C_FUNCTIONS.fullmatch(one)
    ]
    if kind == "ELF":
        versions = [
            one.name
            for need in core.symbols_version_requirement
            for one in need.get_auxiliary_symbols()
        ]
        newest = [2, 17] if tag.startswith("manylinux") else []
        faults += [
            f"needs {one}" for one in versions if list(map(int, re.findall(r"\d+", one))) > newest
        ]
    if kind == "MACHO" and list(core.build_version.minos) > [11, 0, 0]:
        faults.append(f"needs macOS {core.build_version.minos}")
    if tag == "macosx_11_0_arm64" and not core.has_code_signature:
        faults.append("is not signed")
    if not any(one.name.endswith(f"PyInit_{name}") for one in core.exported_functions):
        faults.append("has no entry point")
    return faults if needs else ["takes nothing from Python"]


def check(wheel: Path, tag: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        (notes,) = [name for name in archive.namelist() if name.endswith("/WHEEL")]
        tags = re.findall("Tag: (.*)", archive.read(notes).decode())
        cores = {name for name in archive.namelist() if name.endswith((".so", ".pyd"))}
        faults = [] if tags == [f"cp311-abi3-{tag}"] else [f"has the tags {tags}"]
        faults += [] if cores == set(cores_of(tag)) else [f"has the cores {cores}"]
        for name in sorted(cores):
            core = lief.parse(archive.extract(name, folder))
            faults += [
                f"{name} {one}" for one in faults_of(core, tag, Path(name).name.partition(".")[0])
            ]
    print(
        f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB, {'; '.join(faults) or 'passes'}",
        flush=True,
    )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the wheels")
    parser.add_argument("tags", nargs="*", default=list(TARGETS), help="by default, all eight")
    parser.add_argument("--windows-include", type=Path, help="the headers of a Windows CPython")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        unpacked_without_core(Path(folder))
        wheels = pool.map(lambda tag: build(tag, Path(folder), arguments), arguments.tags)
        sys.exit(any([*map(check, wheels, arguments.tags)]))


if __name__ == "__main__":
    main()
