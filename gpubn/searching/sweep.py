"""Dynamic programming over all subsets of the variables: the shortest path through the order graph.

Subsets go in blocks that share their high bits, and blocks in layers by how many of those bits are set. A layer needs
only the one before it, so its blocks run side by side and two layers are all that must be held.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from gpubn import backends
from gpubn.backends.base import NEVER, Backend, Choices
from gpubn.core.arrays import Ints, to_host
from gpubn.core.budget import Budget
from gpubn.searching.problem import Problem

FEWEST = 3  # variables, so that a block is at least one vector


def _held(backend: Backend, n: int) -> tuple[int, int]:
    """The low bits of a block, and the blocks in the two largest layers."""
    low = min(n, backend.sweep_bits)
    return low, comb(n - low + 1, (n - low + 1) // 2)


def _choices(problem: Problem, reverse: bool) -> Choices:
    masks = np.append(1 << np.arange(problem.n), 0)[problem.parents] @ np.ones(problem.parents.shape[1], np.int64)
    added = np.arange(1, FEWEST + 1 - problem.n)  # variables that cost nothing
    start, padding = np.append(problem.start, len(masks) + added), 0 * added
    return Choices(start, np.append(masks, padding), np.append(problem.cost, padding), -reverse)


@dataclass(frozen=True)
class Sweeper:
    """Sweeps on a backend, or on the CPU where that is quicker or alone has the memory."""

    backend: Backend
    budget: Budget

    def bytes(self, n: int, backend: Backend | None = None) -> float:
        """What `best_order` takes."""
        low, blocks = _held(backend or self._place(n), min(n, 1000))
        return float((8 * blocks << low) + (24 << min(n, 1000) - low))

    def seconds(self, n: int, families: int = 0, backend: Backend | None = None) -> float:
        """For one worker."""
        backend, subsets = backend or self._place(n), 2.0 ** min(n, 1000) * (1 + (families / 1e4) ** 0.5)
        return subsets * backend.costs.subset + backend.costs.setup * (backend.name != "cpu")

    def fits(self, n: int) -> bool:
        return self.bytes(n) <= self._place(n).memory(self.budget)

    def require(self, n: int) -> None:
        if not self.fits(n):
            advice = "try algorithm 'exact', 'astar' or 'auto', or fewer variables"
            self.budget.require(self.bytes(n), f"dynamic programming on {n:,} variables", advice)

    def _place(self, n: int, whole: bool = False) -> Backend:
        cpu, device = backends.get("cpu"), self.backend
        if device is cpu or n < device.sweep_bits or self.seconds(n, 0, cpu) <= self.seconds(n, 0, device):
            return cpu
        return device if (8 << n if whole else self.bytes(n, device)) <= device.memory(self.budget) else cpu

    def costs_to_go(self, problem: Problem, reverse: bool = False) -> Ints:
        """For each set of placed variables, the least cost of placing the rest: after them, or in reverse before."""
        choices, n = _choices(problem, reverse), max(problem.n, FEWEST)
        backend = self._place(n, whole=True)
        low = min(n, backend.sweep_bits)
        highs = np.arange(1 << n - low)
        with backend.scope():
            sweep = backend.sweep(choices, low, highs, len(highs))
            for layer in _layers(n - low):
                sweep.fill(layer, self.budget)
            return to_host(sweep.total).ravel()[: 1 << problem.n]

    def best_order(self, problem: Problem) -> Ints:
        """The layers still held at the end give the order's start. The rest is a far smaller problem."""
        choices, n = _choices(problem, False), max(problem.n, FEWEST)
        backend = self._place(n)
        (low, blocks), layers = _held(backend, n), _layers(n - min(n, backend.sweep_bits))
        turn = np.empty(1 << n - low, np.int64)
        turn[np.concatenate(layers)] = np.arange(len(turn))
        order: list[int] = []
        with backend.scope():
            sweep, placed, bits = backend.sweep(choices, low, turn % blocks, blocks), 0, 1 << np.arange(problem.n)
            for layer in layers:
                sweep.fill(layer, self.budget)
            while len(order) < problem.n and turn[(after := placed | bits) >> low].min() >= len(turn) - blocks:
                rest = to_host(sweep.total[turn[after >> low] % blocks, after & (1 << low) - 1])
                steps = np.minimum.reduceat(
                    np.where(choices.parents & ~placed, NEVER, choices.cost), choices.start[:-1]
                )
                costs = np.where(bits & placed, NEVER, steps[: problem.n] + rest)
                order.append(int(np.argmax(costs - costs.min() <= problem.tolerance)))
                placed |= 1 << order[-1]
        del sweep
        left = np.flatnonzero(bits & ~placed)
        return np.append(order, left[self.best_order(problem.within(left))]) if len(left) else np.array(order)


def _layers(bits: int) -> list[Ints]:
    """The numbers of so many bits, by how many are set, the most first."""
    counts = np.bitwise_count(np.arange(1 << bits))
    return np.split(np.argsort(counts, kind="stable"), np.cumsum(np.bincount(counts))[:-1])[::-1]
