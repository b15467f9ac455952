"""Scoring every candidate parent set, one size at a time, in slabs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import TypeVar

import numpy as np

from gpubn.backends.base import Cell, Supports
from gpubn.core.arrays import Array, Floats, Ints, spans, to_host
from gpubn.counting.plan import Plan
from gpubn.scoring import pruning
from gpubn.scoring.levels import Scored, empty_level, families, next_level
from gpubn.scoring.parent_sets import Families, gathering_bytes
from gpubn.scoring.pruning import Level, Slab, Variables
from gpubn.scoring.scopes import Scope
from gpubn.scoring.scorer import Scorer
from gpubn.scoring.scores import Score

SAMPLED_SETS = 256


@dataclass(frozen=True)
class Outlook:
    """The sets of one size that are still to be scored."""

    size: int
    sets: float
    cells: Floats  # of a sample of their tables
    wanted: float  # about what share of them need counting

    @property
    def kept_bytes(self) -> float:
        """To hold them for the next size, twice over while they are joined."""
        return self.sets * (self.wanted * (self.size * 32 + 80) + 9)


Outcome = tuple[Families, Scored | None]
Sums = Callable[[Ints, Floats, Cell], Ints]
Arrays = TypeVar("Arrays", Level, Variables)


def _moved(arrays: Arrays, move: Callable[[Array], Array]) -> Arrays:
    return type(arrays)(*(None if array is None else move(array) for array in arrays))


class Lattice:
    """The families of a scope with up to `depth` parents beyond the given ones, and what it takes to go deeper."""

    def __init__(self, scope: Scope, score: Score, prune: bool) -> None:
        self.counter, self.given, self.prune = scope.counter, scope.given, prune
        self.scorer = scorer = Scorer(scope.counter, score)
        self.backend, self.budget, table = scope.counter.backend, scope.counter.budget, scope.counter.table
        self.xp = xp = self.backend.ragged
        # A constant never helps as a parent and scores 0 with any, so pruning leaves it just the given parents.
        ranked, varies = table.items.columns.astype(np.int32), (table.arity > 1) | (not prune)
        needed = scope.children if scope.allowed is None else scope.children | scope.allowed.any(axis=1)
        self.columns, constants = ranked[(needed & varies)[ranked]], np.flatnonzero(scope.children & ~varies)
        self.sharers = 0 if len(self.columns) == np.count_nonzero(varies) and not len(self.given) else scope.sharers
        self.is_child, arity = scope.children[self.columns], table.arity[self.columns]
        self._child_arities = np.unique(arity) if scorer.by_child_arity else arity[:0]
        kind = np.searchsorted(self._child_arities, arity)
        self.variables = Variables(arity.astype(np.float64), kind, np.zeros(len(arity)), *self._limits(scope))
        self._names, self._given_names = (
            xp.asarray(scope.counter.columns[each]) for each in (self.columns, self.given)
        )
        alone = xp.asarray(scope.counter.columns[constants][None])
        score_alone = 0 - scorer.formula.edge_cost * len(self.given)
        self.first = [self._families(alone, xp.zeros(len(constants), int), xp.full(len(constants), score_alone))]
        self.depth, self.exhausted = -1, not self.is_child.any()
        self.given_cells, self._started = table.cells(self.given[None]), False
        if self.exhausted:
            return
        if len(self.given):  # there may be very many such lattices, so each starts only when it must go deeper
            children, self.depth = self.columns[self.is_child], 0
            scores = scorer.families(self.with_given(children[:, None]))
            self.first.append(
                self._families(
                    *map(xp.asarray, (scope.counter.columns[children][None], np.zeros(len(scores), int), scores))
                )
            )
        else:
            self.first += self._start()

    def _start(self) -> list[Families]:
        scorer, xp, self.depth, self._started = self.scorer, self.xp, -1, True
        priors = scorer.formula.priors(self.given_cells) * (self._child_arities if len(self._child_arities) else 1)
        if len(self.given):
            sums = self.counter.sums(np.tile(self.given, (len(priors), 1)), priors, scorer.cell)
        else:
            sums = self.counter.empty_sums(priors, scorer.cell)
        self._level = empty_level(xp, xp.asarray(scorer.formula.potentials(np, sums, self.given_cells)))
        return self.deepen(Outlook(1, len(self.columns), self.variables.arity * self.given_cells, 1.0), False, 0)

    def _limits(self, scope: Scope) -> tuple[Array, ...]:
        """A variable that is no child here has the last slot, which allows nothing."""
        if scope.allowed is None:
            return ()
        allowed, serves = np.pad(scope.allowed[self.columns], ((0, 0), (0, 1))), np.zeros(len(self.columns), np.int64)
        slot = np.where(self.is_child, np.cumsum(scope.children)[self.columns] - 1, allowed.shape[1] - 1)
        kinds: dict[bytes, int] = {}
        for parents in allowed.T[slot[self.is_child]]:
            serves[parents] |= 1 << kinds.setdefault(parents.tobytes(), len(kinds)) % 63
        return allowed, slot, serves

    def with_given(self, sets: Ints) -> Ints:
        return np.ascontiguousarray(np.hstack([np.tile(self.given, (len(sets), 1)), sets]))

    def _families(self, members: Array, place: Array, score: Array) -> Families:
        """From [member, family], as columns of the data, and the place of each family's child."""
        given = self._given_names[:, None] + self.xp.zeros(len(place), np.int32)
        return families(self.xp, self.xp.concatenate([members, given]) if len(given) else members, place, score)

    def tighten(self) -> None:
        """Bound each variable by its likelihood given all the others, which closes deep families sooner."""
        ceilings = self.scorer.best_likelihoods(np.append(self.columns, self.given))
        self.variables = self.variables._replace(ceiling=ceilings[: len(self.columns)])

    def plan(self, outlook: Outlook, known: int | None = None) -> Plan:
        size = outlook.size + len(self.given)
        return self.counter.plan(size, outlook.sets, outlook.cells, outlook.wanted, self.sharers, known)

    @property
    def _drops_sets(self) -> bool:
        return self.prune or self.variables.allowed is not None

    def outlook(self) -> Outlook:
        if not self._started:
            self._start()
        xp, level, sets = self.xp, self._level, int(self._level.start[-1])
        numbers = xp.asarray(np.arange(min(sets, SAMPLED_SETS)) * sets // min(sets, SAMPLED_SETS))
        variables = _moved(self.variables, xp.asarray)
        slab = pruning.join(xp, level, variables, numbers, xp.searchsorted(level.start, numbers, side="right") - 1)
        wanted = to_host(pruning.wanted(xp, slab, level, variables, self.scorer.formula, last=False))
        share = (np.count_nonzero(wanted) + 1) / (len(wanted) + 1) if self._drops_sets else 1
        return Outlook(self.depth + 2, sets, to_host(slab.cells), share)

    def deepen(self, outlook: Outlook, last: bool, held: float) -> list[Families]:
        """The survivors with one more parent, beside `held` bytes of others. After a `last` step it goes no further."""
        backend, budget, size = self.backend, self.budget, outlook.size
        plan, parents, done = self.plan(outlook), size - 1 + len(self.given), 0
        self.counter.prepare(plan)
        if plan.from_supports and self.sharers:
            self.counter.keep_supports(parents + 1)
        level, variables = _moved(self._level, backend.upload), _moved(self.variables, backend.upload)
        step = self._slab_length(size)
        sums = self.counter.sums_from_supports if plan.from_supports else self.counter.sums

        def do_slab(supports: Supports | None, span: tuple[int, int]) -> Outcome:
            nonlocal held, done
            outcome = self._score_slab(level, variables, span, supports, sums, last)
            held, done = held + gathering_bytes(*outcome[0].parents.shape), done + span[1] - span[0]
            budget.require(held, f"keeping the sets of {parents} parents", "lower max_parents or raise memory_limit")
            budget.report(f"Scoring {parents} parent{'s' * (parents != 1)}", done / outlook.sets)
            return outcome

        def do_block(block: tuple[int, int, Callable[[], Supports | None]]) -> list[Outcome]:
            first, stop, supports = block
            seconds = plan.seconds * (stop - first) / outlook.sets
            pieces = budget.pieces(seconds) if backend.workers(budget) > 1 else 1
            length = min(step, max(-(-(stop - first) // pieces), 4096 if plan.from_supports else 1))
            return backend.map(partial(do_slab, supports()), spans(first, stop, length), budget, seconds)

        # Threads take whole blocks if there are enough, and otherwise share each block's work. The slowest go
        # first: the early blocks have the commonest items, and the late ones the most sets.
        blocks = self._blocks(outlook, plan)
        order = np.argsort(-np.abs(np.arange(len(blocks)) - len(blocks) / 3))
        apart = len(blocks) >= 6 * backend.workers(budget)
        results = backend.map(do_block, [blocks[at] for at in order], budget, plan.seconds if apart else 0)
        outcomes = [outcome for at in np.argsort(order) for outcome in results[at]]
        if not last:
            copying = outlook.sets * outlook.wanted * 5e-8 if self.xp is np else 0
            self._level = next_level(self.xp, self._level, [slab for _, slab in outcomes if slab], budget, copying)
        self.depth += 1
        self.exhausted = size == len(self.columns) or (not last and self._is_closed())
        return [found for found, _ in outcomes]

    def _is_closed(self) -> bool:
        return int(self._level.start[-1]) == 0 or bool((self._level.best == inf).all())

    def _slab_length(self, size: int) -> int:
        room = self.backend.memory(self.budget) // (4 * self.backend.workers(self.budget) * (size * 96 + 64))
        return 1 << max(min(self.backend.slab_sets, room), 16).bit_length() - 1

    def _blocks(self, outlook: Outlook, plan: Plan) -> list[tuple[int, int, Callable[[], Supports | None]]]:
        """Ranges of candidates, each with a call for its supports if they are counted that way."""
        if not plan.from_supports or self.sharers:
            return [(0, int(outlook.sets), lambda: None)]
        starts = np.arange(len(self.columns) + 1)  # of the candidates that end in each position
        if outlook.size > 1:
            last_members = self.xp.ascontiguousarray(self._level.members[-1, :-1])
            starts = to_host(self._level.start[self.xp.searchsorted(last_members, self.xp.asarray(starts, np.int32))])
        blocks = self.counter.blocks(outlook.size, len(self.columns))
        return [(int(starts[low]), int(starts[high]), call) for low, high, call in blocks if starts[low] < starts[high]]

    def _score_slab(
        self,
        level: Level,
        variables: Variables,
        span: tuple[int, int],
        supports: Supports | None,
        sums_of: Sums,
        last: bool,
    ) -> Outcome:
        backend, xp, formula, length = self.backend, self.xp, self.scorer.formula, span[1] - span[0]
        counted = None
        if self.depth < 0:
            members = np.arange(*span, dtype=np.int32)[None]
            cells = self.variables.arity[members[0]] * self.given_cells
            rival = np.where(self.is_child[members], -inf, inf)
            singles = members, np.zeros(members.shape, np.int64), cells, rival
            slab = Slab(*map(backend.upload, singles))
        else:
            slab = backend.compiled(pruning.join)(level, variables, *backend.locate(level.start, *span))
            if self._drops_sets and not (last and supports):
                counted = backend.compiled(pruning.wanted, "last")(slab, level, variables, formula, last=last)
        kept = xp.full(length, True) if counted is None else backend.trim(counted, length)

        def count(cell: Cell, priors: Array) -> Array:
            if supports:
                return self.counter.slab_sums(slab.members, priors, cell, supports)
            chosen, sums = to_host(kept), np.zeros(length, np.int64)
            sets = self.with_given(self.columns[backend.download(slab.members, length)[::-1].T[chosen]])
            sums[chosen] = sums_of(sets, backend.download(priors, length)[chosen], cell)
            return backend.upload(sums)

        cell, priors = self.scorer.cell, formula.priors(slab.cells)
        sums = count(cell, priors)
        score, survives = backend.compiled(pruning.judge)(
            slab, level, variables, formula, sums, counted, self.depth + 1 + len(self.given)
        )
        place, scores, positions = backend.select(survives, score, slab.members, length)
        found = self._families(xp.take(self._names, positions), place, scores)
        if last:
            return found, None

        places = kept.nonzero()[0]

        def keep(array: Array) -> Array:
            whole = backend.trim(array, length)
            return whole if len(places) == length else xp.take(whole, places, axis=-1)

        cells = keep(slab.cells)
        if self.prune:
            occupied = count(self.scorer.occupied, priors) if self.scorer.occupied else None
            closing = backend.compiled(pruning.close)(slab, level, variables, formula, score, survives, occupied)
            best, slack = map(keep, closing)
        else:
            best, slack = xp.where(keep(slab.rival) == inf, inf, -inf), xp.full(len(places), inf)
        as_parents = [count(cell, priors * float(arity)) for arity in self._child_arities] or [sums]
        potential = xp.stack([formula.potentials(xp, keep(sums), cells) for sums in as_parents])
        without = keep(slab.without).astype(np.int32)
        return found, Scored(kept, keep(slab.members), without, cells, potential, best, slack)
