"""Iterated local search over orders: move one variable to its best place, and shake the order when none gains."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn.core.arrays import Ints
from gpubn.core.budget import Budget
from gpubn.core.jit import helper, inlined, kernel
from gpubn.core.simd import raised
from gpubn.searching.problem import Problem

STEP_WORK = 2e7  # families looked at in one call of the kernel


class _Lists(NamedTuple):
    start: Ints
    child: Ints
    parents: Ints
    cost: Ints
    uses_start: Ints
    uses: Ints


# The rows of a state.
ORDER, PLACE, CHOICE, OTHER, OWN, GAIN = range(6)


def better_orders(problem: Problem, order: Ints, seed: int, work: float, budget: Budget) -> Iterator[Ints]:
    """Ever better orders, until about `work` families have been looked at or the search stalls."""
    lists = _Lists(problem.start, problem.child, problem.parents, problem.cost, *problem.uses)
    random = np.random.default_rng(seed)
    state = np.zeros((6, problem.n), np.int64)
    state[:3] = order, np.argsort(order), problem.choices(order)
    best, pass_work = state.copy(), problem.n**2 + 2 * problem.parents.size + 1
    rounds, stalled = int(min(max(min(STEP_WORK, work) // (4 * pass_work), 1), 2 * problem.n)), 0
    for step in range(max(int(work // (4 * pass_work * rounds)), 1)):
        shakes = random.integers(problem.n, size=(rounds, 3 + problem.n // 12, 2))
        if budget.run(partial(_iterate, lists, state, best, shakes, step == 0, problem.tolerance, budget.stop)):
            stalled = 0
            yield best[ORDER].copy()
        elif (stalled := stalled + rounds) > 40 * problem.n:
            return


@inlined
def _latest(parents: Ints, family: int, place: Ints, ignored: int) -> int:
    """The last place of a family's parents, leaving one out, or -1."""
    latest = -1
    for slot in range(parents.shape[1]):
        parent = parents[family, slot]
        if parent < 0:
            break
        if parent != ignored:
            latest = max(latest, place[parent])
    return latest


@helper
def _move(lists: _Lists, state: Ints, variable: int, target: int, tolerance: int) -> bool:
    """Move a variable to the place `target`, or if that is -1 to its best place. Says whether it moved."""
    order, place, choice, other, own, gain = state[0], state[1], state[2], state[3], state[4], state[5]
    n, here = len(order), place[variable]
    for u in range(n):
        other[u], gain[u] = choice[u], 0
    for at in range(lists.uses_start[variable], lists.uses_start[variable + 1]):
        family = lists.uses[at]
        u = lists.child[family]
        if family == choice[u]:  # what u would fall back on, were the variable after it
            family += 1
            while _latest(lists.parents, family, place, -1) >= place[u] or _has(lists.parents, family, variable):
                family += 1
            other[u], gain[place[u] - 1] = family, lists.cost[family] - lists.cost[choice[u]]
        elif family < other[u] and place[u] < here and _latest(lists.parents, family, place, variable) < place[u]:
            other[u], gain[place[u]] = family, lists.cost[choice[u]] - lists.cost[family]
    filled, family = n, lists.start[variable]
    while filled > 0:
        latest = _latest(lists.parents, family, place, -1)
        while filled > latest + 1 - (latest > here):
            filled -= 1
            own[filled] = family
        family += 1

    if target < 0:
        for at in range(n - 2, -1, -1):
            gain[at] += gain[at + 1]
        target = here
        for at in range(n):
            if lists.cost[own[at]] - gain[at] < lists.cost[own[target]] - gain[target] - tolerance:
                target = at
    step = 1 if target > here else -1
    for at in range(here, target, step):
        order[at] = u = order[at + step]
        place[u], choice[u] = at, other[u]
    order[target], place[variable], choice[variable] = variable, target, own[target]
    return target != here


@inlined
def _has(parents: Ints, family: int, variable: int) -> bool:
    found = False
    for slot in range(parents.shape[1]):
        found |= parents[family, slot] == variable
    return found


@helper
def _total(cost: Ints, state: Ints) -> int:
    total = 0
    for family in state[CHOICE]:
        total += cost[family]
    return total


@helper
def _copy(source: Ints, target: Ints) -> None:
    for row in range(CHOICE + 1):
        for at in range(source.shape[1]):
            target[row, at] = source[row, at]


@kernel
def _iterate(lists: _Lists, state: Ints, best: Ints, shakes: Ints, first: bool, tolerance: int, cancel: Ints) -> bool:
    """A round for each shake. The walk accepts any order nearly as good as the best. Says whether `best` improved."""
    n, trial, improved = state.shape[1], np.zeros(state.shape, np.int64), False
    for turn in range(len(shakes)):
        _copy(state, trial)
        for move in range(0 if first and turn == 0 else shakes.shape[1]):
            _move(lists, trial, shakes[turn, move, 0], shakes[turn, move, 1], tolerance)
        variable, still = shakes[turn, 0, 1], 0
        while still < n and not raised(cancel):
            still = 0 if _move(lists, trial, variable, -1, tolerance) else still + 1
            variable = (variable + 1) % n
        total, least = _total(lists.cost, trial), _total(lists.cost, best)
        if total <= least + least // (2 * n) + tolerance:
            _copy(trial, state)
        if total < least - tolerance:
            _copy(trial, best)
            improved = True
    return improved
