"""The functions that NVIDIA's driver supplies to a kernel."""

from __future__ import annotations

import re
import struct

from ptx_memory import Region, Space, garbage
from ptx_thread import Thread
from run_kernel import Fault, Unsupported

_HEAP_BYTES = 8 << 20  # the driver's default
_CONVERSION = re.compile(r"%([-+ #0]*(?:\d+|\*)?(?:\.(?:\d*|\*))?)(hh|h|ll|l|z|j|t)?(.)", re.S)


def _string(thread: Thread, address: int) -> str:
    text = b""
    while (byte := thread.load(address + len(text), 1)) != b"\0":
        text += byte
    return text.decode(errors="replace")


class System:
    """The heap outlives a launch, and the output does not."""

    def __init__(self, global_space: Space) -> None:
        self.output = ""
        self._global_space = global_space
        self._heap: dict[int, Region] = {}

    def call(self, thread: Thread, name: str, arguments: list[int]) -> int:
        match name, arguments:
            case "vprintf", [template, values]:
                return self._print(thread, template, values)
            case "malloc", [size]:
                return self._allocate(size)
            case "free", [address]:
                self._free(address)
                return 0
            case "__assertfail", [message, file, line, _, _]:
                raise Fault(f"assertion failed: {_string(thread, message)} ({_string(thread, file)}:{line})")
        if name.startswith(("cuda", "__cuda")):
            raise Unsupported(f"the driver's function {name}")
        raise Fault(f"no file defines {name}")

    def _allocate(self, size: int) -> int:
        if size + sum(len(region.data) for region in self._heap.values()) > _HEAP_BYTES:
            return 0
        region = self._global_space.map(garbage(size), 16, "a block from malloc")
        self._heap[region.start] = region
        return region.start

    def _free(self, address: int) -> None:
        if address in self._heap:
            self._global_space.unmap(self._heap.pop(address))
        elif address:
            raise Fault(f"free of {address:#x}, which is not allocated")

    def _print(self, thread: Thread, template: int, values: int) -> int:
        """Each argument is at its natural alignment. The result is their number, not that of the characters."""
        offset = count = 0

        def take(size: int) -> bytes:
            nonlocal offset, count
            start = -(-offset // size) * size
            offset, count = start + size, count + 1
            return thread.load(values + start, size)

        def convert(match: re.Match[str]) -> str:
            flags, length, kind = match.groups()
            if kind == "%":
                return "%"
            flags = re.sub(r"\*", lambda _: str(int.from_bytes(take(4), "little", signed=True)), flags)
            if kind == "s":
                return f"%{flags}s" % _string(thread, int.from_bytes(take(8), "little"))
            if kind in "eEfFgG":
                return f"%{flags}{kind}" % struct.unpack("<d", take(8))
            if kind not in "diuoxXcp":
                raise Unsupported(f"printf conversion {match[0]}")
            size = 8 if kind == "p" else {None: 4, "h": 2, "hh": 1}.get(length, 8)
            value = int.from_bytes(take(max(size, 4))[:size], "little", signed=kind in "di")
            return hex(value) if kind == "p" else f"%{flags}{kind}" % (value & 255 if kind == "c" else value)

        if not template:
            return -1
        self.output += _CONVERSION.sub(convert, _string(thread, template))
        return count
