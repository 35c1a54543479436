"""The journal's lines in memory. All but the latest are compressed, as they are seldom read."""

import bisect
import itertools
import zlib
from collections.abc import Iterator

_BLOCK = 128


class EventLines:
    def __init__(self) -> None:
        self.seqs = list[int]()
        self._blocks: list[bytes] = []
        self._latest: list[bytes] = []

    def append(self, seq: int, line: bytes) -> None:
        self.seqs.append(seq)
        self._latest.append(line.removesuffix(b"\n"))
        if len(self._latest) == _BLOCK:
            self._blocks.append(zlib.compress(b"\n".join(self._latest), level=1))
            self._latest = []

    def after(self, seq: int) -> Iterator[bytes]:
        """Return the lines as they are now. What is appended later is not among them."""
        first, skipped = divmod(bisect.bisect_right(self.seqs, seq), _BLOCK)
        blocks = (zlib.decompress(block).split(b"\n") for block in self._blocks[first:])
        lines = itertools.chain(itertools.chain.from_iterable(blocks), self._latest[:])
        return itertools.islice(lines, skipped, None)
