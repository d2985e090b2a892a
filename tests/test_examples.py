"""The examples and the manual's code, run as a user would run them."""

import json
import re
import runpy
from pathlib import Path

import pytest
from manual import EXAMPLE, PAGES, with_fresh_output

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


OPTIONAL = {
    "pandas", "sklearn", "matplotlib", "onnxruntime", "distributed", "shap", "statsmodels", "optuna",
    "chardet",
}  # fmt: skip
TEXTS = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8") for page in PAGES if page.exists()
}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if EXAMPLE.search(text)])
def test_the_manuals_examples_pass_their_asserts_and_print_what_it_shows(
    name, tmp_path, monkeypatch
):
    examples = list(EXAMPLE.finditer(TEXTS[name]))
    needs = " ".join(example["code"] or "chardet" for example in examples)
    for package in OPTIONAL & set(
        re.findall(r"\w+", re.sub(r"\b(plot|report)\b", "matplotlib", needs))
    ):
        pytest.importorskip(package)
    for example in examples:  # only one that makes data may have no result
        if ".fit(" in (code := example["code"] or "") or "predict" in code:
            assert "assert " in code or example["output"], code
    monkeypatch.chdir(tmp_path)
    assert with_fresh_output(TEXTS[name]) == TEXTS[name]


@pytest.mark.parametrize(
    "module",
    ["", "dask", "datasets", "inspection", "metrics", "onnx", "plot", "reduction", "theory"],
)
def test_every_public_name_has_a_page(module):
    if (page := TEXTS.get("docs/reference/index.md")) is None:
        pytest.skip("The manual is not beside the tests.")
    names = pytest.importorskip(f"orboost.{module}".rstrip("."), exc_type=ImportError).__all__
    assert {f"{module}.{name}".lstrip(".") for name in names if name[0] != "_"} <= set(page.split())
