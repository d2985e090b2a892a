"""The examples and the manual's code, run as a user would run them."""

import json
import re
import runpy
from pathlib import Path

import pytest

from orboost import ORBoost

ROOT = Path(__file__).parents[1]


def test_the_host_library_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "host_library.py"), run_name="__main__")
    own, boosted = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert 0.6 < own < boosted


def test_the_service_answers_one_json_row_as_the_model_does(frame, tmp_path, monkeypatch):
    pytest.importorskip("httpx")
    test_client = pytest.importorskip("fastapi.testclient").TestClient
    X, y = frame
    model = ORBoost(n_estimators=20).fit(X, y)
    model.save(tmp_path / "model.json")
    monkeypatch.setenv("MODEL", str(tmp_path / "model.json"))
    client = test_client(runpy.run_path(str(ROOT / "examples" / "service.py"))["create_app"]())
    for i, row in enumerate(json.loads(X[:5].to_json(orient="records", double_precision=15))):
        answer = client.post("/predict", json=row).json()
        assert answer["label"] == model.predict(X)[i]
        assert answer["interval"] == model.predict_interval(X)[i].tolist()
        assert list(answer["probabilities"].values()) == model.predict_proba(X)[i].tolist()
    del row["town"]
    refused = client.post("/predict", json=row)
    assert refused.status_code == 422 and "town" in refused.json()["detail"]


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
