"""What threads do together: barriers, shuffles, votes and reductions.

Each such instruction leaves its thread waiting. After every round of turns, `Block.release` finishes those whose
partners have all come.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce

from ptx_alu import LOGIC, Opcode, operation
from ptx_operands import Operands, Reader, Writer
from ptx_thread import POISON, WARP_SIZE, BarrierWait, Step, Thread, WarpWait
from run_kernel import Fault, Unsupported

Finish = Callable[[Thread, dict[int, int]], None]


def _in_warp(opcode: Opcode, members: Reader | None, value: Reader, finish: Finish) -> Step:
    def step(thread: Thread) -> bool:
        lanes = members(thread) if members else None
        if lanes is not None and not lanes >> thread.lane & 1:
            raise Fault(f"lane {thread.lane} is not in its own mask {lanes:#x}")
        thread.wait = WarpWait(opcode.text, lanes, value(thread), partial(finish, thread))
        return True

    return step


def _members(opcode: Opcode, operands: list[str], names: Operands) -> Reader | None:
    return names.reader(operands[-1], "b32") if opcode.take("sync") else None


def _value_and_predicate(text: str, names: Operands) -> tuple[Writer, Writer]:
    value, _, predicate = text.partition("|")
    return names.writer(value, "b32"), names.writer(predicate or "_", "pred")


def _shuffle(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    mode = opcode.take("up", "down", "bfly", "idx")
    write, write_is_valid = _value_and_predicate(operands[0], names)
    value, selector, bounds = (names.reader(it, "b32") for it in operands[1:4])

    def finish(thread: Thread, values: dict[int, int]) -> None:
        lane, b, segment = thread.lane, selector(thread) & 31, bounds(thread) >> 8 & 31
        limit = lane & segment | bounds(thread) & 31 & ~segment
        source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
        is_valid = source >= limit if mode == "up" else source <= limit
        write(thread, values.get(source if is_valid else lane, POISON))
        write_is_valid(thread, is_valid)

    return _in_warp(opcode, _members(opcode, operands, names), value, finish)


def _vote(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    tallies: dict[str, Callable[[dict[int, int]], int]] = {
        "all": lambda votes: all(votes.values()),
        "any": lambda votes: any(votes.values()),
        "uni": lambda votes: len(set(votes.values())) == 1,
        "ballot": lambda votes: sum(vote << lane for lane, vote in votes.items()),
    }
    tally, write = tallies[opcode.take(*tallies)], names.writer(operands[0], opcode.types[0])
    members, vote = _members(opcode, operands, names), names.reader(operands[1], "pred")
    return _in_warp(opcode, members, vote, lambda thread, votes: write(thread, tally(votes)))


def _match(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    needs_all = opcode.take("any", "all") == "all"
    write, write_all_agree = _value_and_predicate(operands[0], names)

    def finish(thread: Thread, values: dict[int, int]) -> None:
        alike = sum(1 << lane for lane, value in values.items() if value == values[thread.lane])
        all_agree = alike.bit_count() == len(values)
        write(thread, alike if all_agree or not needs_all else 0)
        write_all_agree(thread, all_agree)

    return _in_warp(opcode, _members(opcode, operands, names), names.reader(operands[1], opcode.types[0]), finish)


def _reduce(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    type = opcode.types[0]
    combine, write = operation(f"{opcode.take('add', 'min', 'max', *LOGIC)}.{type}"), names.writer(operands[0], type)
    members, value = _members(opcode, operands, names), names.reader(operands[1], type)
    return _in_warp(opcode, members, value, lambda thread, it: write(thread, reduce(combine.compute, it.values())))


def _active_mask(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    write = names.writer(operands[0], "b32")
    return _in_warp(opcode, None, lambda thread: 1 << thread.lane, lambda thread, it: write(thread, sum(it.values())))


def _elect(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    write, write_is_leader = _value_and_predicate(operands[0], names)

    def finish(thread: Thread, values: dict[int, int]) -> None:
        write(thread, min(values))
        write_is_leader(thread, thread.lane == min(values))

    return _in_warp(opcode, _members(opcode, operands, names), lambda thread: 0, finish)


def _barrier(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    if opcode.take("warp"):
        return _in_warp(opcode, _members(opcode, operands, names), lambda thread: 0, lambda thread, values: None)
    opcode.take("cta")
    is_aligned = bool(opcode.take("aligned")) or opcode.name == "bar"
    kind = opcode.take("sync", "arrive", "red")
    if opcode.take("cluster"):
        raise Unsupported("a barrier of a cluster")
    tallies: dict[str, Callable[[list[int]], int]] = {"popc": sum, "and": all, "or": any}
    tally = tallies.get(opcode.take(*tallies), sum)
    target, *rest, ballot = operands if kind == "red" else ["_", *operands, "0"]
    write, vote = names.writer(target, "u32" if tally is sum else "pred"), names.reader(ballot, "pred")
    barrier, *counts = (names.reader(it, "u32") for it in rest)

    def step(thread: Thread) -> bool:
        count = counts[0](thread) if counts else None
        if barrier(thread) > 15 or (count or 0) % WARP_SIZE:
            raise Fault(f"there is no barrier {barrier(thread)} for {count or 'all'} threads")
        thread.wait = BarrierWait(
            barrier(thread),
            count,
            kind == "arrive",
            is_aligned,
            vote(thread),
            lambda votes: write(thread, tally(votes)),
        )
        return True

    return step


SYNCHRONIZING = {
    "shfl": _shuffle, "vote": _vote, "match": _match, "redux": _reduce, "activemask": _active_mask, "elect": _elect,
    "bar": _barrier, "barrier": _barrier,
}  # fmt: skip


class Block:
    def __init__(self, threads: list[Thread]) -> None:
        self._warps = [threads[first : first + WARP_SIZE] for first in range(0, len(threads), WARP_SIZE)]
        self._arrived: dict[int, int] = defaultdict(int)  # by barrier, the warps that went on without waiting

    def release(self) -> bool:
        """Lets waiting threads go on where they can, and says whether any did. No one waits for one that has ended."""
        warps = [live for warp in self._warps if (live := [it for it in warp if not it.has_ended])]
        return any([_release_lanes(warp) for warp in warps]) or self._release_barriers(warps)

    def _release_barriers(self, warps: list[list[Thread]]) -> bool:
        """A barrier counts whole warps."""
        waiting: dict[tuple[int, int | None], list[list[tuple[Thread, BarrierWait]]]] = defaultdict(list)
        for warp in warps:
            waits = [(it, it.wait) for it in warp if isinstance(it.wait, BarrierWait)]
            if len(waits) < len(warp) or len({wait.barrier for _, wait in waits}) > 1:
                continue
            first = waits[0][1]
            if first.is_aligned and len({thread.frame.place for thread in warp}) > 1:
                raise Fault(f"a warp is divided between two barriers, in {warp[0].frame.code.function.name}")
            if first.only_arrives:
                self._arrived[first.barrier] += 1
                for thread in warp:
                    thread.wait = None
                return True
            waiting[first.barrier, first.count].append(waits)
        for (barrier, count), present in waiting.items():
            needed = max((count // WARP_SIZE if count else len(warps)) - self._arrived[barrier], 1)
            if len(present) >= needed:
                self._arrived[barrier] = 0
                released = [pair for waits in present[:needed] for pair in waits]
                votes = [wait.vote for _, wait in released]
                for thread, wait in released:
                    wait.finish(votes)
                    thread.wait = None
                return True
        return False


def _release_lanes(warp: list[Thread]) -> bool:
    groups: dict[object, list[tuple[Thread, WarpWait]]] = defaultdict(list)
    for thread in warp:
        if isinstance(wait := thread.wait, WarpWait):
            place = thread.frame.place if wait.members is None else None
            groups[wait.opcode, wait.members, place].append((thread, wait))
    live, released = sum(1 << thread.lane for thread in warp), False
    for group in groups.values():
        values, members = {thread.lane: wait.value for thread, wait in group}, group[0][1].members
        if members is None or (members & live).bit_count() == len(group):
            for thread, wait in group:
                wait.finish(values)
                thread.wait, released = None, True
    return released
