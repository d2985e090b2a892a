"""The examples and the manual's code, run as a user would run them."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_host_library_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "host_library.py"), run_name="__main__")
    own, boosted = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert 0.6 < own < boosted


OPTIONAL = {"pandas", "sklearn", "matplotlib", "onnxruntime", "distributed", "shap"}
PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if p.exists()]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    needs = re.sub(r"\b(plot|report)\b", "matplotlib", code)
    for package in OPTIONAL & set(re.findall(r"\w+", needs)):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(code, page.name, "exec"), names)
    assert any(hasattr(value, "classes_") for value in names.values())
