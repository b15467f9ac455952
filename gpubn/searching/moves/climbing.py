"""Hill climbing and tabu search over DAGs, by adding, removing and reversing edges."""

from collections import deque
from collections.abc import Iterator
from math import fsum, inf

import numpy as np

from gpubn.core.arrays import Floats, Ints
from gpubn.graph.indexed import children_of, topological_order
from gpubn.scoring.toggles import Family, Toggles
from gpubn.searching.algorithms import HillClimbing, Tabu
from gpubn.searching.moves.best import Best

Move = tuple[int, int, bool]  # a child, the variable to toggle among its parents, and whether that edge is reversed


class _Walker:
    """A DAG with the gain of every move. Matrices are [child, other]."""

    def __init__(self, toggles: Toggles, dag: list[frozenset[int]]) -> None:
        self.toggles, self.dag, n = toggles, list(dag), toggles.n
        self.scores, self.gains = np.empty(n), np.empty((n, n))
        self.ceiling = np.empty(n)  # on each child's best legal toggle
        self.below = np.zeros((n, n), bool)  # whether the other descends from the child
        self.edges = np.array([child * n + parent for child, own in enumerate(dag) for parent in sorted(own)], np.int64)
        self.children = [*map(set, children_of(dag))]
        self.tabu: deque[tuple[int, int]] = deque(maxlen=0)
        self._score(range(n))
        self.preferred = np.argsort(self.scores, kind="stable")[::-1]  # as a child: the most predictable first
        self._find_descendants(set(range(n)))

    def _score(self, children: range | list[int]) -> None:
        families = [(child, self.dag[child]) for child in children]
        for child, toggled in zip(children, self.toggles.of(families, self._likely), strict=True):
            self.scores[child], self.gains[child] = toggled
            self.ceiling[child] = toggled.gains.max(where=~self.below[child], initial=-np.inf)

    def _likely(self) -> Iterator[Family]:
        hopeful = np.flatnonzero(self.ceiling > max(self.ceiling.max() / 1000, 0))
        for child in hopeful[np.argsort(-self.ceiling[hopeful], kind="stable")].tolist() if len(self.edges) else ():
            gains = np.where(self.below[child], -np.inf, self.gains[child])
            if gains.max() > 0:
                yield child, self.dag[child] ^ {int(gains.argmax())}

    def _find_descendants(self, variables: set[int]) -> None:
        """Afresh for some variables, among which are all of their ancestors."""
        rows = list(variables)
        number, self.below[rows] = {variable: at for at, variable in enumerate(rows)}, False
        for at in reversed(topological_order([{number[parent] for parent in self.dag[row]} for row in rows])):
            for child in self.children[rows[at]]:
                self.below[rows[at]] |= self.below[child]
                self.below[rows[at], child] = True
        self.ceiling[rows] = np.where(self.below[rows], -np.inf, self.gains[rows]).max(axis=1)

    def _legal(self, children: Ints) -> Floats:
        gains = np.where(self.below[children], -np.inf, self.gains[children])
        for pair in self.tabu:
            for child, other in (pair, pair[::-1]):
                gains[children == child, other] = -np.inf
        self.ceiling[children] = gains.max(axis=1)
        return gains

    def can_reverse(self, child: int, parent: int) -> bool:
        tabu = (child, parent) in self.tabu or (parent, child) in self.tabu
        return not tabu and not self.below[parent, list(self.dag[child])].any()

    def best_move(self) -> tuple[float, Move]:
        """Among moves within rounding of the best, toggles go before reversals, and then by `preferred`."""
        tolerance, floor = self.toggles.tolerance, -np.inf
        for _ in range(3):  # the highest ceiling may be out of date, and a low floor would mean many rows
            floor = max(floor, self._legal(self.ceiling.argmax(0, keepdims=True)).max())
            if floor >= self.ceiling.max():
                break
        children = self.preferred[self.ceiling[self.preferred] >= floor - tolerance]
        gains = self._legal(children)
        row, other = divmod(int((gains >= gains.max() - tolerance).argmax()), len(self.dag))
        gain, move = float(gains[row, other]), (int(children[row]), other, False)
        child, parent = np.divmod(self.edges, len(self.dag))
        reversals = self.gains[child, parent] + self.gains[parent, child]
        for at in np.flatnonzero(reversals > gain + tolerance).tolist():
            if reversals[at] > gain + tolerance and self.can_reverse(child[at], parent[at]):
                gain, move = float(reversals[at]), (int(child[at]), int(parent[at]), True)
        return gain, move

    def random_move(self, random: np.random.Generator) -> Move | None:
        if len(self.edges) and random.random() < 2 / 3:
            (child, parent), reverse = divmod(int(random.choice(self.edges)), len(self.dag)), random.random() < 0.5
            if reverse and not (self.gains[parent, child] > -np.inf and self.can_reverse(child, parent)):
                return None
        else:
            (child, parent), reverse = random.integers(len(self.dag), size=2).tolist(), False
        return (
            (child, parent, reverse) if self.gains[child, parent] > -np.inf and not self.below[child, parent] else None
        )

    def make(self, move: Move) -> None:
        child, other, reverse = move
        self.toggles.budget.check()
        adding, touched = other not in self.dag[child], [(child, other), (other, child)][: 1 + reverse]
        for head, tail in touched:
            self.dag[head] ^= {tail}
            self.children[tail] ^= {head}
            edge = head * len(self.dag) + tail
            self.edges = np.append(self.edges, edge) if tail in self.dag[head] else self.edges[self.edges != edge]
        if adding:
            above = np.append(np.flatnonzero(self.below[:, other]), other)
            self.below[above] |= self.below[child]
            self.below[above, child] = True
        else:
            self._find_descendants({child, other, *np.flatnonzero(self.below[:, child]).tolist()})
        if self.tabu and len(self.tabu) == self.tabu.maxlen:
            self.ceiling[list(self.tabu[0])] = np.inf
        self.tabu.append((child, other))
        self._score([head for head, _ in touched])


def climb(best: Best, options: HillClimbing, seed: int, seconds: float = inf) -> None:
    """From the best graph so far, until it ends or has counted for `seconds` of a reference core."""
    toggles, random = best.toggles, np.random.default_rng(seed)
    tenure, patience = (options.tenure, options.patience) if isinstance(options, Tabu) else (0, 0)
    best.steps[options.name] = None
    for restart in range(options.restarts + 1):
        toggles.budget.check()
        walker, peak, idle = _Walker(toggles, best.dag), -np.inf, 0
        for _ in range(3 + toggles.n // 4 if restart else 0):
            if shake := walker.random_move(random):
                walker.make(shake)
        while toggles.seconds < seconds:
            best.offer(walker.dag, score := fsum(walker.scores.tolist()))
            peak, idle = (score, 0) if score > peak + toggles.tolerance else (peak, idle + 1)
            gain, move = walker.best_move()
            if gain == -np.inf or (gain <= toggles.tolerance and idle >= patience):
                if not walker.tabu or idle:
                    break
                walker.tabu.clear()  # at a new peak, a move that was tabu may still gain
                walker.ceiling[:] = np.inf
                continue
            if gain <= toggles.tolerance and walker.tabu.maxlen != tenure:  # the first climb is a plain one
                walker.tabu = deque(maxlen=tenure)
            walker.make(move)
            toggles.seconds += 1.5e-4 + 4e-7 * toggles.n
