"""The model that chooses a crew's size."""

import numpy as np

import rnmf
from rnmf.problem.definition import Problem


def chain_of(regions, rows, columns, rank):
    data = rnmf.Dataset.of(np.ones((regions, rows, columns), np.float32))
    graph = rnmf.Graph.of([(at, at + 1) for at in range(regions - 1)])
    return Problem.define(data, graph, "regional", {"rank": rank})


def test_a_small_fit_is_left_to_one_worker_however_many_servers_there_are():
    assert chain_of(20, 24, 30, rank=4).useful_crew(threads=1, servers=16) == 1


def test_more_servers_make_a_larger_crew_worth_having():
    problem = chain_of(1500, 96, 96, rank=80)
    assert 1 < problem.useful_crew(threads=1) < problem.useful_crew(threads=1, servers=16)
