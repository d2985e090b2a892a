"""A constraint that cannot mean what the user meant, or cannot be kept, is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("codes", [[-999], [-1], [-9, -8, -7], [0], [99], [9998, 9999], [365243]])
def test_a_special_code_that_goes_against_a_constraint_is_refused(make_each, codes):
    rng = np.random.default_rng(0)
    months, is_coded = rng.integers(1, 84, 1500), rng.random(1500) < 0.2
    X = np.where(is_coded, rng.choice(codes, 1500), months)[:, None]
    model, (against, along) = make_each(monotonic_cst=[1]), (90, 0) if codes[0] < 1 else (0, 90)
    y, harmless = (
        np.digitize(np.where(is_coded, like, months) + 9 * rng.logistic(size=1500), [30, 60])
        for like in (against, along)
    )
    with pytest.raises(ValueError, match="replace it with NaN") as refusal:
        model.fit(X, y)
    assert all(f" {code} " in str(refusal.value) for code in codes)
    model.fit(X, harmless)
    model.fit(months[:, None], -(months // 30))  # a constraint that is merely wrong


def test_a_warm_start_refuses_a_constraint_that_its_rounds_break(make_run, data):
    model = make_run(warm_start=True, monotonic_cst={3: 1}).fit(*data)
    before = model.set_params(n_estimators=21).fit(*data).predict_potential(data[0])
    with pytest.raises(ValueError, match="Column 4 is under monotonic_cst"):
        model.set_params(n_estimators=22, monotonic_cst={3: 1, 4: -1}).fit(*data)
    assert_array_equal(model.predict_potential(data[0]), before)
