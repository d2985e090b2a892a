import pickle

import numpy as np
import pytest

from orboost._core import EarlyStopping


@pytest.mark.parametrize("rule", [(3, 0), (4, 0.5)])
@pytest.mark.parametrize("rounds_each", [1, 3])
def test_it_follows_its_rule_through_a_pickle(rule, rounds_each):
    patience, share = rule
    losses = 5 / np.arange(1, 80) ** 2 + np.random.default_rng(0).random(79) / 10
    stopping, last_gain, stops = EarlyStopping(*rule), 0, []
    for i, loss in enumerate(losses):
        stopping.record(losses[i : i + 1], rounds_each)
        stopping = pickle.loads(pickle.dumps(stopping))
        if loss < losses[last_gain]:
            last_gain = i
        waited, before = rounds_each * (i - last_gain), rounds_each * (last_gain + 1)
        assert stopping.should_stop == (waited >= max(patience, share * before))
        assert stopping.rounds_since_best == rounds_each * (i - losses[: i + 1].argmin())
        stops.append(stopping.should_stop)
    assert set(stops) == {False, True}
