"""PTX's state spaces, and the generic addresses that reach them.

Each object is a region of its own, with unmapped bytes around it, at an odd multiple of its alignment. So an access
faults if it leaves its object, or if it counts on more alignment than was stated. There is one exception, since LLVM
widens loads: a load that starts in an object may read on into the padding that the object's alignment implies.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

from run_kernel import Fault

Bytes = bytearray | memoryview

# Where generic addresses show each space; other generic addresses are global ones. The low halves are not zero, so
# that a generic address does not pass for a specific one when it is cut to 32 bits.
WINDOWS = {space: index << 48 | 1 << 31 for index, space in enumerate(("shared", "local", "const", "param"), 1)}
WINDOW_SIZE = 1 << 31
_GAP = 1 << 16


def garbage(size: int) -> bytearray:
    return bytearray(b"\xcd" * size)


def is_within(offset: int, size: int, writes: bool, length: int, alignment: int) -> bool:
    """Whether an access keeps to an object of this length and alignment."""
    return 0 <= offset < length and (offset + size <= length or not writes and size <= alignment)


@dataclass(slots=True)
class Region:
    start: int
    data: Bytes
    alignment: int
    name: str


class Space:
    def __init__(self, name: str, first: int = 0) -> None:
        self.name = name
        self.regions: list[Region] = []
        self._starts: list[int] = []
        self._end = first

    def map(self, data: Bytes, alignment: int, name: str, room: int = 0) -> Region:
        """Adds a region, whose data may later grow to `room` bytes."""
        start = (self._end + _GAP) // (2 * alignment) * (2 * alignment) + 3 * alignment
        self._end = start + max(len(data), room)
        self._starts.append(start)
        self.regions.append(Region(start, data, alignment, name))
        return self.regions[-1]

    def unmap(self, region: Region) -> None:
        index = bisect_right(self._starts, region.start) - 1
        del self._starts[index], self.regions[index]

    def pop_to(self, count: int) -> None:
        """Frees all but the first `count` regions, as a stack does."""
        if count < len(self.regions):
            self._end = self._starts[count] - _GAP
            del self._starts[count:], self.regions[count:]

    def holds(self, data: Bytes) -> bool:
        return any(region.data is data for region in self.regions)

    def find(self, address: int, size: int, writes: bool) -> tuple[Bytes, int]:
        """The bytes and the offset in them of an access, which must be naturally aligned."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            raise Fault(self._describe_stray(address, size))
        region = self.regions[index]
        if not is_within(address - region.start, size, writes, len(region.data), region.alignment):
            raise Fault(self._describe_stray(address, size))
        if writes and self.name in ("const", "param"):
            raise Fault(f"store to {self.name} memory")
        if address % size:
            raise Fault(f"misaligned {size}-byte access at offset {address - region.start} of {region.name}")
        return region.data, address - region.start

    def _describe_stray(self, address: int, size: int) -> str:
        for region in self.regions:
            offset, length = address - region.start, len(region.data)
            if -_GAP // 2 < offset < length + _GAP // 2:
                return f"{size}-byte access at offset {offset} of {region.name}, which has {length} bytes"
        return f"access to unmapped {self.name} address {address:#x}"


def from_generic(address: int) -> tuple[str, int]:
    """The space of a generic address, and the address in that space."""
    if address >> 48:
        for space, base in WINDOWS.items():
            if 0 <= address - base < WINDOW_SIZE:
                return space, address - base
    return "global", address
