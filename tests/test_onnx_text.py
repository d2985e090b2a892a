"""A graph reads raw text, in any script, as Python does."""

import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import intercepts_of, parts_of

from orboost import ORBoost
from orboost._inputs.text import as_read
from orboost._training.effects import text as texts

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

from orboost._io import onnx_graph, onnx_strings, onnx_unicode  # noqa: E402
from orboost.onnx import to_onnx  # noqa: E402

WORDS = [
    "Ужасно", "отлично", "Ёлка", "молоко\u0301", "κακός", "ΟΔΟΣ", "σας", "İstanbul", "ılık", "straße",
    "déjà", "Tuyệt", "vời", "좋아요", "나쁜", "がっかり", "パン", "很好", "ज़रूर", "फ़्री", "அருமையோ",
    "جَيِّد", "שָׁלוֹם", "ดีที่สุด", "Ǆep", "Ωhm", "good", "d'Σ", "≠", "😀", "Գեղեցիկ", "𐐀𐐁",
]  # fmt: skip
FORMS = [
    str, str.upper, str.lower, str.title, str.swapcase,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: unicodedata.normalize("NFD", text.upper()),
    lambda text: text.replace("\u0650\u0651", "\u0651\u0650").replace("ज़", "\u095b").replace("Ω", "\u2126"),
    lambda text: unicodedata.normalize("NFD", text).replace("e\u0323\u0302", "ê\u0323"),
]  # fmt: skip


def run(graph, inputs):
    onnx.checker.check_model(graph, full_check=True)
    inputs = {name: np.array(values, object).reshape(-1, 1) for name, values in inputs.items()}
    return runtime.InferenceSession(graph.SerializeToString()).run(None, inputs)


def assert_agrees(model, column):
    labels, _, potential = run(to_onnx(model), {"a": column})
    assert_array_equal(potential, model.predict_potential({"a": column}))
    assert_array_equal(labels, model.predict({"a": column}))


def test_the_graphs_normal_form_is_pythons():
    rng = np.random.default_rng(0)
    column = [form(" ".join(rng.choice(WORDS, 4))) for form in FORMS for _ in range(40)]
    column += ["", "Σ", "ΑΣ.", "ΑΣ.Α", "Α'Σ", "ΣΣΣ\nΣ", "\u0301 é"]
    column += [
        f"a{character}b" for character in onnx_unicode._characters()[::7] if character.isalpha()
    ]
    graph = onnx_graph.Graph(["a"], [])
    given = onnx_strings.with_filler(graph, graph.input("a", onnx_graph.STRING, 1))
    read = onnx_unicode.as_read(graph, given, [as_read(word) for word in WORDS])
    graph.output("read", onnx_strings.as_column(graph, read), onnx_graph.STRING, 1)
    assert run(graph.model({}), {"a": column})[0].ravel().tolist() == list(map(as_read, column))


def test_prose_in_any_script_case_and_normal_form_gives_pythons_potentials():
    rng = np.random.default_rng(0)
    drawn = rng.integers(0, len(WORDS), (1500, 4))
    column = [" ".join(WORDS[i] for i in row) for row in drawn]
    y = np.digitize(rng.normal(size=len(WORDS))[drawn].sum(axis=1), [-1, 1])
    model = ORBoost(n_estimators=20).fit({"a": column}, y)
    assert parts_of(model, "text")
    assert_agrees(model, [form(text) for form in FORMS for text in column[:100]] + [" ", "é" * 9])
    assert_agrees(model, [])


@pytest.mark.parametrize("is_caseless", [True, False])  # as a model of format 2 is not
def test_whole_texts_keep_their_levels(is_caseless, monkeypatch):
    if not is_caseless:
        monkeypatch.setattr(texts, "_with_caseless_levels", lambda data, j: data)
    rng = np.random.default_rng(0)
    names = np.array([f"Cafe\u0301{a} B{b} Ç{c}" for a, b, c in rng.integers(0, 8, (200, 3))])
    codes = rng.integers(0, 200, 1500)
    y = np.digitize(rng.normal(size=200)[codes], [-0.5, 0.5])
    model = ORBoost(n_estimators=20).fit({"a": names[codes]}, y)
    assert parts_of(model, "text") and intercepts_of(model)
    assert_agrees(model, [form(name) for form in [*FORMS, " {}\t".format] for name in names])


def test_other_spellings_of_a_category_match_as_in_python():
    levels = ["RENT", "New York", "aa", "AA", "007", "0", "1200", "Köln", "МОСКВА", "none", "None"]
    y = np.arange(550) % len(levels)
    model = ORBoost(n_estimators=30, learning_rate=0.3).fit({"a": levels * 50}, y)
    respelt = ["rent ", "\tRent\r\n", "newyork", "NEW  YORK", "Aa", "aa ", "7", "0007", "7.0", "00"]
    respelt += ["1,200", "KÖLN", " köln", "Москва", "москва ", "NONE", " ", "new", "100"]
    assert_agrees(model, levels + respelt)
    assert_agrees(model, [])


def test_levels_that_no_number_can_tell_apart_are_refused():
    X = {"key": np.array([2**70 + i % 3 for i in range(30)], object)}
    model = ORBoost(n_estimators=2, categorical_features=["key"]).fit(X, np.arange(30) % 3)
    with pytest.raises(ValueError, match="'key' has levels that no ONNX number"):
        to_onnx(model)
