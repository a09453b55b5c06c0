"""Crews of real processes on real Redis servers, and what an iteration costs each of them.

Members run the workers' `solve` and exchange, without Celery or a database. Costs are counted
rather than timed, so a few cores are enough.
"""

import multiprocessing
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
import redis
from scipy.spatial import Delaunay

import rnmf
from benchmarks.relay import delayed
from benchmarks.speed.inputs import city
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.engine.loop import History
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from rnmf_workers import exchange
from tests.servers import RedisServer

KEYS = exchange.Keys("benchmark", 1, lifetime_ms=3_600_000)
RANK, FIRST, LAST = 20, 2, 17
"""Costs are counted between these two iterations."""


class Counts(NamedTuple):
    """For one iteration: a dictionary for each worker, and one for each server."""

    workers: list
    servers: list


def random_map(regions, wraps):
    """A square. If it wraps around, no share lies at an edge, so all have borders on every side."""
    points = np.random.default_rng(0).random((regions, 2))
    shifts = [(x, y) for x in (0, -1, 1) for y in (0, -1, 1)] if wraps else [(0, 0)]
    corners = Delaunay(np.vstack([points + shift for shift in shifts])).simplices
    corners = corners[(corners < regions).any(axis=1)] % regions
    edges = np.sort(np.vstack([corners[:, :2], corners[:, 1:], corners[:, ::2]]))
    return rnmf.Graph.of(np.unique(edges, axis=0).tolist())


@cache
def problem_of(regions, rank=RANK, wraps=False):
    """Regions of 144 x 365. They repeat, but a worker holds a copy of each."""
    counts = city(64)[0]
    data = rnmf.Dataset.of({at: counts[at % len(counts)] for at in range(regions)})
    params = {"rank": rank, "max_iter": 2 * LAST, "tol": 0}
    return Problem.define(data, random_map(regions, wraps), "regional", params)


class _CountedExchange(exchange.RedisExchange):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tally = Counter()

    def send(self, step, messages):
        began = time.process_time()
        super().send(step, messages)
        self._count(messages, began)

    def receive(self, step, senders):
        began = time.process_time()
        messages = super().receive(step, senders)
        self._count(messages, began)
        return messages

    def _count(self, messages, began):
        length, cpu = sum(map(len, messages.values())), time.process_time() - began
        self.tally.update(messages=len(messages), bytes=length, mail_cpu=cpu)


class _UntilCounted(Supervisor):
    def review(self, progress):
        return Decision.CANCEL if progress.iteration >= LAST else Decision.CONTINUE


def _join(member, size, urls):
    clients = [redis.Redis.from_url(url, socket_timeout=600) for url in urls]
    mail = _CountedExchange(clients[0], KEYS, member)
    mail.size = size
    mail.spread(clients)
    return mail


def _server_tally(client):
    facts = client.info()
    return {
        "cpu": facts["used_cpu_sys"] + facts["used_cpu_user"],
        "bytes": facts["total_net_input_bytes"] + facts["total_net_output_bytes"],
        "commands": facts["total_commands_processed"],
    }


def _fit(member, size, urls, direct_urls, shape):
    mail, marks, memory = _join(member, size, urls), [], []
    watched = [redis.Redis.from_url(url) for url in direct_urls] if member == 0 else []
    record, post, file = History.record, exchange._Line.post, exchange.RedisExchange._file

    def mark(history, *step):
        if history.iteration + 1 in (FIRST, LAST):
            clocks = {"cpu": time.process_time(), "wall": time.perf_counter()}
            marks.append([{**mail.tally, **clocks}, *map(_server_tally, watched)])
        if history.iteration + 1 == LAST:
            memory.append(psutil.Process().memory_info().rss)
        return record(history, *step)

    def count_commands(line, packed, commands):
        mail.tally["commands"] += commands
        post(line, packed, commands)

    def count_pop(_, piece):
        mail.tally["commands"] += 1
        file(mail, piece)

    with (
        patch.object(History, "record", mark),
        patch.object(exchange._Line, "post", count_commands),
        patch.object(exchange.RedisExchange, "_file", count_pop),
        suppress(Stopped),
    ):
        solve(problem_of(*shape), threads=1, exchange=mail, supervisor=_UntilCounted())
    mail.close()
    own, *servers = (
        Counter({name: (after[name] - before[name]) / (LAST - FIRST) for name in after})
        for before, after in zip(*marks, strict=True)
    )
    own["memory"] = memory[0]
    return own, servers


def _swap_nothing(member, size, urls, _):
    mail, other, clock = _join(member, size, urls), 1 - member, []
    for step in map(str, range(300)):
        mail.send(step, {other: b""})
        mail.receive(step, [other])
        clock.append(time.perf_counter())
    mail.close()
    return statistics.median(np.subtract(clock[2:], clock[:-2])) / 2


def _run(task, size, server_count, delay, *more):
    with ExitStack() as scope:
        servers = [scope.enter_context(RedisServer()) for _ in range(server_count)]
        ports = [scope.enter_context(delayed(s.port, delay)) if delay else s.port for s in servers]
        urls, direct = [f"redis://127.0.0.1:{port}/0" for port in ports], [s.url for s in servers]
        keys = [KEYS("server"), *(KEYS("alive", member) for member in range(size))]
        for url in direct:
            with redis.Redis.from_url(url) as client:
                client.mset(dict.fromkeys(keys, 1))
        with ProcessPoolExecutor(size, multiprocessing.get_context("fork")) as pool:
            members = [pool.submit(task, at, size, urls, direct, *more) for at in range(size)]
            return [member.result() for member in members]


def count_crew(regions, size, servers, delay=0.0, rank=RANK, wraps=False):
    shape = regions, rank, wraps
    # The members inherit the problem, and the kernels that a small fit loads.
    problem_of(*shape)
    rnmf.fit(*city(64), rank=rank, max_iter=2, threads=1)
    workers, seen = zip(*_run(_fit, size, servers, delay, shape), strict=True)
    return Counts(list(workers), seen[0])


def barrier_seconds(delay):
    """Time an empty barrier between two processes. It needs a quiet machine."""
    return _run(_swap_nothing, 2, 1, delay)[0]
