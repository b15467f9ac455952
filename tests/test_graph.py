import json
from itertools import combinations, permutations

import naive
import networkx as nx
import numpy as np
import pytest

import gpubn
from gpubn.graph import cpdag, pdag_to_dag, shd

CPDAGS = json.loads((naive.REFERENCE / "cpdags.json").read_text())


@pytest.mark.parametrize("name", CPDAGS)
def test_cpdags_equal_bnlearn(name):
    directed, undirected = CPDAGS[name]["directed"], CPDAGS[name]["undirected"]
    expected = {tuple(edge) for edge in directed + undirected + [edge[::-1] for edge in undirected]}
    assert set(cpdag(gpubn.load(name).dag).edges) == expected


def colliders(edges):
    pairs = {frozenset(edge) for edge in edges}
    return {(frozenset((a, b)), c) for (a, c), (b, d) in combinations(edges, 2) if c == d and {a, b} not in pairs}


@pytest.mark.parametrize("seed", range(25))
def test_a_class_is_the_union_of_its_members(seed):
    random = np.random.default_rng(seed)
    edges = [pair for pair in combinations(random.permutation(6).tolist(), 2) if random.random() < 0.2 + seed / 40]
    turned = ([tuple(sorted(edge, key=order.index)) for edge in edges] for order in permutations(range(6)))
    members = {frozenset(other) for other in turned if colliders(other) == colliders(edges)}
    assert set(cpdag(edges).edges) == set().union(*members)
    assert frozenset(pdag_to_dag(cpdag(edges)).edges) in members


def test_a_chordless_ring_has_no_dag():
    with pytest.raises(gpubn.InputError, match="no DAG"):
        pdag_to_dag(nx.cycle_graph(4).to_directed())


def test_shd_counts_each_pair_once():
    assert shd([(0, 1), (1, 2), (2, 3), (4, 5)], [(1, 0), (1, 2), (2, 1), (3, 4), (4, 5)]) == 4


def random_dag(random, density):
    dag = nx.DiGraph([pair for pair in combinations(random.permutation(5).tolist(), 2) if random.random() < density])
    dag.add_nodes_from(range(5))
    return dag


def independences(dag):
    givens = (set(given) for size in range(4) for given in combinations(range(5), size))
    statements = ((a, b, frozenset(given)) for given in givens for a, b in combinations(set(range(5)) - given, 2))
    return {statement for statement in statements if nx.is_d_separator(dag, *statement[:2], set(statement[2]))}


def test_equivalence_and_inclusion_follow_the_independences():
    random = np.random.default_rng(0)
    dags = [random_dag(random, density) for density in np.linspace(0.1, 1, 25)]
    dags += [pdag_to_dag(cpdag(dag)) for dag in dags[5::4]]
    stated = [independences(dag) for dag in dags]
    for (first, ours), (second, theirs) in permutations(zip(dags, stated, strict=True), 2):
        assert gpubn.graph.is_imap(first, second) == (ours <= theirs)
        assert gpubn.graph.equivalent(first, second) == (ours == theirs)
    for dag in dags:
        expected = {(min(pair), child, max(pair)) for pair, child in colliders(dag.edges)}
        assert gpubn.graph.v_structures(dag) == gpubn.graph.v_structures(cpdag(dag)) == expected
