from dataclasses import FrozenInstanceError, field, replace

import pytest

from orboost._utils.record import record


@record
class Point:
    x: float
    tags: list = field(default_factory=list)


def test_a_record_cannot_be_changed_but_can_be_replaced():
    point = Point(1.0)
    with pytest.raises(FrozenInstanceError):
        point.x = 2.0
    with pytest.raises(FrozenInstanceError):
        del point.x
    assert (replace(point, x=2.0).x, point.x, point.tags) == (2.0, 1.0, [])
