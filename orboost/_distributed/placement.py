"""Which workers a fit may use, and which partitions go to each."""

from typing import Any

from .._utils.optional import require
from .partitions import Source
from .worker import Place


def allowed_workers(client: Any) -> dict[str, int]:
    """Find the workers that any dask.annotate around the fit allows, with the threads of each."""
    annotations = require("dask", "dask").get_annotations()
    threads = client.nthreads()
    named = annotations.get("workers")
    resources = annotations.get("resources") or {}
    if callable(named) or callable(resources):
        raise ValueError(
            "A fit cannot follow a function in dask.annotate, since its tasks have no keys until "
            "their workers are chosen. Give annotate a list of workers, or a dict of resources."
        )
    if named is None and not resources:
        return threads
    names = {named} if isinstance(named, str | int) else set(() if named is None else named)
    able = {}
    chosen = {}
    for address, worker in client.scheduler_info(n_workers=-1)["workers"].items():
        has = worker.get("resources") or {}
        if address in threads and all(has.get(name, 0) >= need for name, need in resources.items()):
            able[address] = threads[address]
            if names & {address, address.partition("://")[2], worker["name"], worker["host"]}:
                chosen[address] = threads[address]
    return chosen or (able if named is None or annotations.get("allow_other_workers") else {})


def share_out(
    sources: dict[Place, Source], holders: dict[Any, list[str]], workers: list[str]
) -> dict[str, dict[Place, Source]]:
    """Give each worker about as many rows, and move as few as that allows."""
    homes: dict[str, dict[Place, Source]] = {worker: {} for worker in workers}
    for held_out in (False, True):
        waiting = {place: source for place, source in sources.items() if place[0] == held_out}
        loads = dict.fromkeys(workers, 0)
        share = sum(source.n_rows for source in waiting.values()) / len(workers)
        for must_stay in (True, False):
            for place, source in sorted(waiting.items(), key=lambda item: -item[1].n_rows):
                near = [
                    w
                    for w in holders[source.X]
                    if w in loads and loads[w] + source.n_rows <= 1.02 * share
                ]
                if near or not must_stay:
                    worker = min(near or loads, key=loads.__getitem__)
                    loads[worker] += source.n_rows
                    homes[worker][place] = waiting.pop(place)
    return homes
