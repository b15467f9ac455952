"""A layer of the order graph as it is gathered: in a hash table while that fits, and then in files.

Duplicates in the files are found late. Each node goes to the file that its hash names, and the files are merged one
at a time when the layer is read. The files never have a name, so they vanish however the process ends.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

import numpy as np

from gpubn.core.arrays import Ints
from gpubn.core.budget import Budget
from gpubn.core.files import PathLike
from gpubn.core.jit import kernel
from gpubn.searching.order_graph.nodes import TOTAL, hashed, merge, table_of

FILE_BITS = 5
FIRST_ROOM = 1024
READ_NODES = 1 << 20
DISK_SHARE = 0.75  # of what is free at the start


class Full(Exception):
    """There is no room for more nodes."""


class Disk(ExitStack):
    """Nameless files, all closed on leaving."""

    def __init__(self, folder: PathLike | None) -> None:
        super().__init__()
        self.folder = folder or tempfile.gettempdir()
        self.reserve = shutil.disk_usage(self.folder).free * (1 - DISK_SHARE)

    def file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(buffering=0, dir=self.folder))

    def append(self, file: IO[bytes], array: Ints) -> None:
        if shutil.disk_usage(self.folder).free - array.nbytes < self.reserve:
            raise Full
        try:
            array.tofile(file)
        except OSError:  # a quota, or another process, took the room
            raise Full from None


class Layer:
    """Holds up to `most` nodes in memory. Past that it uses the disk or, with none, drops the worst by `limit`."""

    def __init__(self, width: int, most: int, limit: int, disk: Disk | None, budget: Budget, depth: int = 0) -> None:
        self.most, self.limit, self.disk, self.budget, self.depth = most, limit, disk, budget, depth
        self.table, self.count = table_of(np.empty((0, width), np.int64), min(FIRST_ROOM, most)), 0
        self.files: list[IO[bytes]] = []

    @property
    def _seconds(self) -> float:
        """About how long a pass over the table takes."""
        return self.count * 2e-8

    def reserve(self, room: int) -> None:
        if (room := min(room, self.most)) > len(self.table.nodes):
            self.table = self.budget.run(partial(table_of, self.table.nodes[: self.count], room), self._seconds)

    def add(self, nodes: Ints) -> None:
        while len(nodes):
            if self.count == self.most:
                self.budget.run(self._spill if self.disk else self._drop_worst, self._seconds)
            elif self.count == len(self.table.nodes):
                self.reserve(2 * self.count)
            room = len(self.table.nodes) - self.count
            self.count, nodes = merge(self.table, self.count, nodes[:room]), nodes[room:]

    def _drop_worst(self) -> None:
        nodes = self.table.nodes
        best = np.argpartition(nodes[:, TOTAL], self.count // 2)
        self.limit = min(self.limit, int(nodes[best[self.count // 2], TOTAL]))
        kept = nodes[np.sort(best[: self.count // 2])]
        self.table.slots[:] = 0
        self.count = merge(self.table, 0, kept)

    def _spill(self) -> None:
        assert self.disk
        self.files = self.files or [self.disk.file() for _ in range(1 << FILE_BITS)]
        nodes = self.table.nodes[: self.count]
        homes = _homes(nodes, self.depth)
        for home, file in enumerate(self.files):
            self.budget.check()
            self.disk.append(file, nodes[homes == home])
        self.table.slots[:], self.count = 0, 0

    def read(self) -> Iterator[Ints]:
        """Every node once, with its cheapest path, in arrays of at most `most`."""
        if not self.files:
            nodes = self.table.nodes[: self.count]
            del self.table
            yield nodes
            return
        self.budget.run(self._spill, self._seconds)
        width = self.table.nodes.shape[1]
        del self.table
        for file in self.files:
            share = Layer(width, self.most, self.limit, self.disk, self.budget, self.depth + 1)
            file.seek(0)
            while len(nodes := np.fromfile(file, np.int64, width * min(self.most // 8, READ_NODES)).reshape(-1, width)):
                self.budget.check()
                share.add(nodes)
            file.close()
            yield from share.read()


@kernel
def _homes(nodes: Ints, depth: int) -> Ints:
    """The file of each node. Each depth of splitting has a hash of its own."""
    homes = np.empty(len(nodes), np.uint8)
    for node in range(len(nodes)):
        mixed = hashed(nodes, node)
        for _ in range(depth + 1):
            mixed = (mixed ^ mixed >> 32) * -4658895280553007687
        homes[node] = mixed >> 64 - FILE_BITS & (1 << FILE_BITS) - 1
    return homes
