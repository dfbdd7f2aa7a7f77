"""Writes a random program in several files of AMDGPU IR, with all that splitting could get wrong.

Kernels share functions, mutable variables, constants, LDS, a table of function pointers and a pointer that one kernel
leaves for another. Files have locals of the same names, and weak definitions that lose. Nothing is undefined or racy:
a launch is one wave, each work-item has its own cell of every variable, and calls only go to earlier functions.
"""

from __future__ import annotations

from random import Random

LANES = 4
_CELLS = f"[{LANES} x i32]"


class _Body:
    """A function of `%x` and of the work-item's number."""

    def __init__(self, random: Random) -> None:
        self.random, self.values, self.count = random, ["%x"], 0
        self.lines: list[str] = []
        self.uses: set[str] = set()
        self.lane = self.emit("call i32 @llvm.amdgcn.workitem.id.x()")

    def emit(self, instruction: str) -> str:
        self.count += 1
        self.lines.append(f"%v{self.count} = {instruction}")
        return f"%v{self.count}"

    def value(self) -> str:
        return self.random.choice(self.values[-3:])

    def keep(self, value: str) -> None:
        """Mixes a value into the result, so that the optimiser cannot drop it."""
        scaled = self.emit(f"mul i32 {self.values[-1]}, {self.random.randrange(3, 1 << 16, 2)}")
        self.values.append(self.emit(f"{self.random.choice(['add', 'xor', 'sub'])} i32 {scaled}, {value}"))

    def cell(self, name: str, space: int, ty: str = "i32") -> str:
        self.uses.add(name)
        return f"ptr addrspace({space}) " + self.emit(
            f"getelementptr {ty}, ptr addrspace({space}) @{name}, i32 {self.lane}"
        )

    def step(self, callees: list[str], may_use_pointers: bool) -> None:
        pick, kind = self.random.randrange, self.random.random()
        if kind < 0.12:
            cell = self.cell(self.random.choice([f"state{pick(3)}", "own_state"]), 1)
            self.keep(self.emit(f"load i32, {cell}"))
            self.lines.append(f"store i32 {self.value()}, {cell}")
        elif kind < 0.22:
            cell = self.cell(self.random.choice([f"constant{pick(3)}", "own_constant"]), 4)
            self.keep(self.emit(f"load i32, {cell}"))
        elif kind < 0.30:
            # Two variables at once, which shows if they overlap.
            cells = [self.cell(f"lds{number}", 3) for number in self.random.sample(range(4), 2)]
            self.lines += [f"store volatile i32 {self.value()}, {cell}" for cell in cells]
            self.call(callees)
            for cell in cells:
                self.keep(self.emit(f"load volatile i32, {cell}"))
        elif kind < 0.42:
            self.call(callees)
        elif kind < 0.50 and may_use_pointers:
            cell = self.cell(self.random.choice(["table", "slot"]), 1, "ptr")
            self.keep(self.emit(f"call i32 {self.emit(f'load ptr, {cell}')}(i32 {self.value()})"))
            self.uses.add(target := f"f{pick(_TARGETS)}")
            self.lines.append(f"store ptr @{target}, {self.cell('slot', 1, 'ptr')}")
        else:
            self.keep(self.emit(f"lshr i32 {self.value()}, {pick(1, 20)}"))

    def call(self, callees: list[str]) -> None:
        if callees:
            self.uses.add(callee := self.random.choice(callees))
            self.keep(self.emit(f"call i32 @{callee}(i32 {self.value()})"))


_FUNCTIONS, _TARGETS = 9, 4  # only the first functions have their addresses taken


def generate(seed: int, files: int = 3, kernels: int = 24) -> list[str]:
    """The text of each file. Kernel `kN` takes a buffer of LANES integers and updates it."""
    random = Random(seed)
    definitions: list[dict[str, str]] = [{} for _ in range(files)]
    uses: list[set[str]] = [set() for _ in range(files)]
    declarations: dict[str, str] = {}

    def numbers() -> str:
        return f"{_CELLS} [" + ", ".join(f"i32 {random.randrange(1 << 20)}" for _ in range(LANES)) + "]"

    def variable(name: str, kind: str, ty: str, value: str, used: list[str]) -> None:
        home = random.randrange(files)
        definitions[home][name] = f"@{name} = {random.choice(['', 'hidden', 'protected', 'weak'])} {kind} {value}"
        declarations[name] = f"@{name} = external {kind} {ty}"
        uses[home].update(used)

    for number in range(3):
        variable(f"state{number}", "addrspace(1) global", _CELLS, numbers(), [])
        variable(f"constant{number}", "addrspace(4) constant", _CELLS, numbers(), [])
    for number in range(4):
        ty = f"[{random.randrange(LANES, 200)} x i32]"
        variable(f"lds{number}", "addrspace(3) global", ty, f"{ty} undef", [])
    for name in "table", "slot":
        targets, ty = [f"f{random.randrange(_TARGETS)}" for _ in range(LANES)], f"[{LANES} x ptr]"
        variable(name, "addrspace(1) global", ty, f"{ty} [{', '.join(f'ptr @{it}' for it in targets)}]", targets)
    for own in definitions:
        own["own_state"] = f"@own_state = internal addrspace(1) global {numbers()}"
        own["own_constant"] = f"@own_constant = private addrspace(4) constant {numbers()}"

    for number in range(_FUNCTIONS):
        name, body, (home, other) = f"f{number}", _Body(random), random.sample(range(files), 2)
        for _ in range(random.randrange(2, 7)):
            body.step([f"f{it}" for it in range(number)], number >= _FUNCTIONS - 1)
        lines = "\n  ".join([*body.lines, f"ret i32 {body.values[-1]}"])
        definitions[home][name] = f"define i32 @{name}(i32 %x) {random.choice(['', 'noinline'])} {{\n  {lines}\n}}"
        if random.random() < 0.3:
            definitions[other][name] = f"define weak i32 @{name}(i32 %x) {{ ret i32 0 }}"
        declarations[name] = f"declare i32 @{name}(i32)"
        uses[home] |= body.uses

    for number in range(kernels):
        body, home, may_use_pointers = _Body(random), random.randrange(files), random.random() < 0.25
        body.lines += [
            f"%at = getelementptr i32, ptr addrspace(1) %p, i32 {body.lane}",
            "%x = load i32, ptr addrspace(1) %at",
        ]
        callees = [f"f{it}" for it in range(_FUNCTIONS - (not may_use_pointers))]
        callees = random.sample(callees, random.randrange(3))
        for _ in range(random.randrange(10, 60)):
            body.step(callees if len(body.lines) < 60 else [], may_use_pointers)
        lines = "\n  ".join([*body.lines, f"store i32 {body.values[-1]}, ptr addrspace(1) %at", "ret void"])
        definitions[home][f"k{number}"] = (
            f"define protected amdgpu_kernel void @k{number}(ptr addrspace(1) %p) {{\n  {lines}\n}}"
        )
        uses[home] |= body.uses

    return [
        "\n".join(
            [
                'target triple = "amdgcn-amd-amdhsa"',
                *map(declarations.__getitem__, sorted(used - set(own))),
                *own.values(),
                "",
            ]
        )
        for own, used in zip(definitions, uses, strict=True)
    ]
