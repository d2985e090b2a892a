"""The direction of the imports in the package, and of the names in the core."""

import ast
import graphlib
import re
import textwrap
from pathlib import Path

import pytest

import orboost

PACKAGE, SOURCE = Path(orboost.__file__).parent, Path(__file__).parents[1] / "src"
# From the bottom up. The public modules and the command line lie above them all.
LAYERS = [
    "_version", "_core", "_utils", "_inputs", "_model", "_training", "_io", "_distributed",
    "_estimators",
]  # fmt: skip
# The same inside _training. The drivers of a single run lie above them all.
TRAINING = [
    "specs", "parameters", "data", "settings", "unknowns", "encoding", "engine", "held_out", "effects",
    "cv",
]  # fmt: skip
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    """The package's modules that one imports, inside functions and for type checking too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            assert not any(name.name.startswith("orboost") for name in node.names)
        if isinstance(node, ast.ImportFrom) and not node.level:
            assert not node.module.startswith("orboost")  # or a vendored copy would break
        elif isinstance(node, ast.ImportFrom):
            base = module[: -node.level] + tuple(filter(None, (node.module or "").split(".")))
            for name in node.names:
                options = [(*base, name.name), (*base, name.name, "__init__"), base]
                yield next((own for own in options if own in MODULES), (*base, "__init__"))


def height(module):
    return LAYERS.index(module[0]) if module[0] in LAYERS else len(LAYERS)


def test_a_layer_imports_only_from_those_below():
    assert {m[0] for m in MODULES if m[0][0] == "_"} == {*LAYERS, "__init__", "_cli", "__main__"}
    upward = [(m, other) for m in MODULES for other in imports_of(m) if height(other) > height(m)]
    assert upward == []


def test_a_folder_of_training_imports_only_from_those_below():
    def depth(module):
        return TRAINING.index(module[1]) if module[1] in TRAINING else len(TRAINING)

    inside = [module for module in MODULES if module[0] == "_training"]
    assert {module[1] for module in inside if len(module) > 2} <= set(TRAINING)
    pairs = [(m, other) for m in inside for other in imports_of(m) if other in inside]
    assert [(m, other) for m, other in pairs if depth(other) > depth(m)] == []


def test_the_imports_have_no_cycle():
    order = graphlib.TopologicalSorter({m: set(imports_of(m)) for m in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_every_class_says_what_it_is():
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    assert [n.name for n in nodes if isinstance(n, ast.ClassDef) and not ast.get_docstring(n)] == []


DEFINITION = re.compile(
    r"^(?:c?p?def|ctypedef|class) (?:[\w*]+ )*(\w+)(?=[(:\[]| =)"  # functions, types and tables
    r"|^(?:    )?([A-Z]\w*) = "  # dtypes and enums
    r"|^    (?:const double |ctypedef struct )([A-Z]\w+)",  # what C defines
    re.MULTILINE,
)


def headers():
    """Each included file, with the comment that should list what it takes from those before it."""
    defined = {}
    for name in re.findall(r'include "(.*)\.pxi"', (SOURCE / "core.pxi").read_text("utf-8")):
        path = SOURCE / f"{name}.pxi"
        code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text("utf-8"))
        own = {"".join(found) for found in DEFINITION.findall(code)} - {"enum"}
        if "platform.h" in code:
            own |= set(re.findall(r"(?m)^    \w+ (\w+)\((?:.*\))?$", code))
        used = set(re.findall(r"(?<![.\w])\w+", code)) - own
        lines = [
            textwrap.fill(", ".join(taken), 100, initial_indent=f"#   {other}: ", subsequent_indent="#     ")
            for other, names in defined.items()
            if (taken := sorted(names & used))
        ]  # fmt: skip
        yield path, "\n".join(["# Takes from" if lines else "# Takes nothing.", *lines, "\n"])
        defined[name] = own


@pytest.mark.skipif(not SOURCE.exists(), reason="the core's source is not here")
def test_each_file_of_the_core_lists_what_it_takes():
    expected = dict(headers())
    assert set(expected) == set(SOURCE.rglob("*.pxi")) - {SOURCE / "core.pxi"}
    for path, header in expected.items():
        assert header in path.read_text("utf-8")[:3000], f"{path.name} should list:\n{header}"
