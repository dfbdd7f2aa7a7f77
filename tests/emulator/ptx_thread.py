"""The state of one thread: registers, call stack, and what it waits for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ptx_memory import Bytes, Space, from_generic, garbage
from ptx_parse import Function, Instruction, Variable
from run_kernel import Fault

if TYPE_CHECKING:
    from ptx_system import System

WARP_SIZE = 32
POISON = 0xDEADBEEF_DEADBEEF_DEADBEEF_DEADBEEF  # what registers hold before they are written
_MOST_FRAMES = 1000

Step = Callable[["Thread"], bool | None]  # true if the thread must stop for now


@dataclass
class Code:
    """A function that has been called. Each instruction is decoded when it is first reached."""

    function: Function
    instructions: list[Instruction]
    steps: list[Step | None]
    stack_variables: list[Variable]


@dataclass(slots=True)
class Frame:
    code: Code
    stack_depth: int  # how many local regions its callers have
    results: list[Variable]  # the caller's, which take what it returns
    pc: int = 0
    registers: dict[str, int] = field(default_factory=dict)
    parameters: dict[Variable, bytearray] = field(default_factory=dict)
    addresses: dict[Variable, int] = field(default_factory=dict)

    @property
    def place(self) -> tuple[Function, int]:
        return self.code.function, self.pc

    def parameter(self, variable: Variable) -> bytearray:
        if variable not in self.parameters:
            self.parameters[variable] = garbage(variable.size)
        return self.parameters[variable]


@dataclass(frozen=True)
class WarpWait:
    """A thread at an instruction that the lanes of `members` carry out together."""

    opcode: str
    members: int | None  # None for whichever lanes reach this instruction
    value: int
    finish: Callable[[dict[int, int]], None]  # takes the value of each lane


@dataclass(frozen=True)
class BarrierWait:
    barrier: int
    count: int | None  # None for all threads
    only_arrives: bool
    is_aligned: bool  # the whole warp must be at one instruction
    vote: int
    finish: Callable[[list[int]], None]  # takes the votes


class Thread:
    __slots__ = ("callers", "carry", "frame", "has_ended", "lane", "spaces", "special", "system", "wait")
    frame: Frame

    def __init__(self, spaces: dict[str, Space], special: dict[str, int], system: System) -> None:
        self.spaces, self.special, self.system = spaces | {"local": Space("local")}, special, system
        self.callers: list[Frame] = []
        self.wait: WarpWait | BarrierWait | None = None
        self.lane, self.carry, self.has_ended = special["%laneid"], POISON & 1, False

    def enter(self, code: Code, parameters: dict[Variable, bytearray], results: list[Variable]) -> None:
        if len(self.callers) > _MOST_FRAMES:
            raise Fault(f"calls are nested more than {_MOST_FRAMES} deep")
        stack = self.spaces["local"]
        self.frame = frame = Frame(code, len(stack.regions), results, parameters=parameters)
        for variable in code.stack_variables:
            data = frame.parameter(variable) if variable.space == "param" else garbage(variable.size)
            frame.addresses[variable] = stack.map(data, variable.alignment, variable.name).start

    def leave(self) -> bool:
        """Returns from a function, and says whether that was the kernel."""
        if not self.callers:
            self.has_ended = True
            return True
        callee, self.frame = self.frame, self.callers.pop()
        self.spaces["local"].pop_to(callee.stack_depth)
        for ours, theirs in zip(callee.code.function.results, callee.results, strict=False):
            self.frame.parameters[theirs] = callee.parameter(ours)
        return False

    def locate(self, space: str, address: int, size: int, writes: bool = False) -> tuple[Bytes, int]:
        """The bytes and the offset in them of an access. `space` is empty for a generic address."""
        if not space:
            space, address = from_generic(address)
        elif space != "global":
            address &= 0xFFFFFFFF
        return self.spaces[space].find(address, size, writes)

    def load(self, address: int, size: int) -> bytes:
        data, offset = self.locate("", address, size)
        if offset + size > len(data):
            raise Fault(f"the driver reads {size} bytes where there are {len(data) - offset}")
        return bytes(data[offset : offset + size])
