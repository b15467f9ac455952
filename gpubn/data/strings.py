"""Codes for a column of short texts with few labels, several times as fast as Arrow's dictionary of any."""

from typing import Any

import numpy as np

from gpubn.core.arrays import Ints
from gpubn.core.jit import inlined, kernel
from gpubn.core.simd import peek, peek_word

MOST_LABELS = 127
SLOTS = 1024


def few_labels(chunks: list[Any]) -> tuple[list[bytes], Ints] | None:
    """For Arrow arrays of strings with no nulls. None if there are too many labels, or some are long."""
    codes, slots, done = np.empty(sum(map(len, chunks)), np.int8), np.full((SLOTS, 4), -1), 0
    for chunk in (chunk for chunk in chunks if len(chunk)):
        _, offsets, content = chunk.buffers()
        starts = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        if not _number(starts, np.frombuffer(content or b"\0", np.uint8), slots, codes[done : done + len(chunk)]):
            return None
        done += len(chunk)
    found = sorted(slots[slots[:, 0] >= 0].tolist())
    return [np.array(words, "<i8").tobytes()[: code_and_size & 31] for code_and_size, *words in found], codes


@inlined
def _word(content: Ints, start: int, size: int) -> int:
    """Up to eight bytes, with zeros past `size`."""
    size = min(max(size, 0), 8)
    if start + 8 <= len(content):
        return peek_word(content, start) & (1 << 4 * size << 4 * size) - 1
    word = 0
    for at in range(size):
        word |= peek(content, start + at) << 8 * at
    return word


@kernel
def _number(starts: Ints, content: Ints, slots: Ints, codes: Ints) -> bool:
    """`slots` is a hash table. Each holds 32 times a label's code plus its size, and then its bytes as three words."""
    known = 0
    for slot in range(SLOTS):
        known += slots[slot, 0] >= 0
    for row in range(len(codes)):
        start, size = peek(starts, row), peek(starts, row + 1) - peek(starts, row)
        first, second, third = _word(content, start, size), _word(content, start + 8, size - 8), 0
        if size > 16:
            third = _word(content, start + 16, size - 16)
        at = ((first + 31 * second + 961 * third) * -7046029254386353131 >> 54 & SLOTS - 1) * 4
        while (
            (peek(slots, at) & 31 ^ size)
            | (peek(slots, at + 1) ^ first)
            | (peek(slots, at + 2) ^ second)
            | (peek(slots, at + 3) ^ third)
        ):
            if peek(slots, at) >= 0:
                at = at + 4 & 4 * SLOTS - 1
            elif known == MOST_LABELS or size > 24:
                return False
            else:
                slots[at // 4, 0], slots[at // 4, 1], slots[at // 4, 2], slots[at // 4, 3] = (
                    32 * known + size,
                    first,
                    second,
                    third,
                )
                known += 1
        if peek(slots, at) < 0:
            return False
        codes[row] = peek(slots, at) >> 5
    return True
