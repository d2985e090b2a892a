"""The workers' collective operations, on threads, against NumPy."""

import collections
import operator
import queue
import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import _core
from orboost._distributed.collectives import Peers
from orboost._distributed.turns import Turns
from orboost._utils.threads import thread_map

SIZES = [*range(1, 10), 13]


def on_each(size, function):
    """The results, and the bytes that each worker sent."""
    boxes = {(a, b): queue.SimpleQueue() for a in range(size) for b in range(size)}
    sent = collections.Counter()

    def run(place):
        def send(other, message, channel):
            sent[place] += len(message)
            boxes[place, other].put(message)

        links = SimpleNamespace(
            send=send, receive=lambda other, channel: boxes[other, place].get(timeout=20)
        )
        return function(Peers(links, place, size))

    found = thread_map(run, range(size), size)
    assert all(box.empty() for box in boxes.values())
    return found, sent


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("length", [3, 40000])
def test_allreduce_gives_every_worker_the_combination(size, length):
    given = np.random.default_rng(size).integers(-(2**50), 2**50, (size, length))
    given[:, 0] %= 2
    for how, expected in [
        (_core.SUM, given.sum(axis=0)),
        (_core.MAXIMUM, given.max(axis=0)),
        (_core.BEST, max(given.tolist())),
    ]:
        values = given.copy()
        on_each(
            size, lambda peers, values=values, how=how: peers.allreduce(values[peers.place], how)
        )
        assert_array_equal(values, np.tile(expected, (size, 1)))


@pytest.mark.parametrize("size", SIZES)
def test_reduce_scatter_gives_each_its_share_for_about_one_buffer_sent(size):
    given = np.random.default_rng(size).integers(-99, 99, (size, 2, 11 * 10))
    values, bounds = given.copy(), [11 * place // size * 10 for place in range(size + 1)]
    sent = on_each(size, lambda peers: peers.reduce_scatter(values[peers.place], bounds))[1]
    for place, own in enumerate(map(slice, bounds, bounds[1:])):
        assert_array_equal(values[place, :, own], given.sum(axis=0)[:, own])
    assert max(sent.values(), default=0) <= given[0].nbytes


@pytest.mark.parametrize("size", SIZES)
def test_the_first_worker_reaches_all_and_hears_from_all(size):
    def echo(peers):
        return peers.reduce([(peers.broadcast(b"%d" % peers.place), peers.place)], operator.add)

    assert on_each(size, echo)[0] == [[(b"0", place) for place in range(size)]] + [None] * (
        size - 1
    )


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_first_worker_gathers_every_item(size):
    found, _ = on_each(
        size, lambda peers: peers.gather({(peers.place, i): i for i in range(peers.place)})
    )
    assert found == [{(place, i): i for place in range(size) for i in range(place)}] + [{}] * (
        size - 1
    )


def test_threads_take_turns_and_pass_theirs_on_while_they_wait():
    """Each waits for the other's message, so they would never end if they kept their turns."""
    boxes, working, most = [queue.SimpleQueue(), queue.SimpleQueue()], [], []
    links = SimpleNamespace(
        send=lambda place, message, channel: boxes[channel].put(message),
        receive=lambda place, channel: boxes[channel].get(timeout=20),
    )
    turns = Turns(links, 1)

    def work(channel):
        with turns.turn():
            for _ in range(20):
                working.append(channel)
                time.sleep(0.001)
                most.append(len(working))
                working.pop()
                turns.send(0, b"", 1 - channel)
                turns.receive(0, channel)

    thread_map(work, [0, 1], 2)
    assert most == [1] * 40
