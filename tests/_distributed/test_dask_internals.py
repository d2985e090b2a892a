"""If a new Dask moves a private part that orboost uses, the test that fails has its name."""

import functools
import importlib
import inspect
import re
from pathlib import Path

import pytest
from clusters import cluster_of, dask

from orboost._distributed import dask_internals

MODULE_PARTS = {
    "protocol.pickle:dumps": [],
    "protocol:to_serialize": [],
    "comm:connect": [],
    "worker_state_machine:SecedeEvent": ["key", "compute_duration", "stimulus_id"],
    "worker:get_data_from_worker": ["rpc", "keys", "worker", "who"],
}
WORKER_PARTS = [
    "loop.asyncio_loop", "state.tasks", "handle_stimulus", "handlers", "connection_args", "rpc", "data",
    "memory_manager.memory_limit", "monitor.get_process_memory",
]  # fmt: skip


@pytest.fixture(scope="module")
def client():
    with cluster_of(1, processes=False) as client:
        yield client


@pytest.mark.parametrize("part", MODULE_PARTS)
def test_distributed_still_has(part):
    module, name = part.split(":")
    function = getattr(importlib.import_module(f"distributed.{module}"), name)
    assert set(MODULE_PARTS[part]) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("part", WORKER_PARTS)
def test_a_worker_still_has(client, part):
    assert functools.reduce(getattr, part.split("."), client.cluster.workers[0]) is not None


def test_a_worker_still_calls_its_tasks_executing(client):
    def looks_at_itself():
        return dask_internals.is_running(
            importlib.import_module("distributed").get_worker(), "look"
        )

    assert client.submit(looks_at_itself, key="look").result()


def test_a_frame_still_has_meta_and_a_shuffle_its_barrier(client):
    frame = importlib.import_module("dask.dataframe").from_dict({"a": range(9)}, npartitions=3)
    assert list(dask_internals.empty_frame(frame)) == ["a"]
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        keys = frame.shuffle("a").to_dask_array().__dask_graph__()
    assert any(dask_internals.SHUFFLE_TASK in str(key) for key in keys)


def test_no_other_file_uses_them():
    names = [part.split(":")[1] for part in MODULE_PARTS if "dumps" not in part]
    pattern = "|".join(
        [*names[:1], *names[2:], *WORKER_PARTS[:5], r"\._meta\b", r"distributed\.(protocol|comm)"]
    )
    home = Path(dask_internals.__file__)
    files = [
        *home.parent.glob("*.py"),
        home.parents[1] / "dask.py",
        home.parents[1] / "_estimators/on_cluster.py",
    ]
    assert [path for path in files if re.search(pattern, path.read_text("utf-8"))] == [home]
