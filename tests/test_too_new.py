"""IR from a newer LLVM links if it can, and otherwise gets an error with the line or the record and both versions."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject
from support import LLVM, ROOT, TESTS, link, link_error, run

NEWER = TESTS / "other-clangs/llvm-24.bc"
OURS = run(LLVM / "llvm-config", "--version").stdout.strip()


def chunks(*values: int) -> str:
    """The bits of some six-bit chunks of a record, in the order of the file."""
    return "".join(f"{value:06b}"[::-1] for value in values)


def changed(old: str, new: str, out: Path) -> Path:
    data = NEWER.read_bytes()
    bits = "".join(f"{byte:08b}"[::-1] for byte in data)
    assert bits.count(old) == 1 and len(old) == len(new)
    out.write_bytes(int(bits.replace(old, new)[::-1], 2).to_bytes(len(data), "little"))
    return out


def test_newer_bitcode_links_if_it_has_nothing_new(tmp_path: Path) -> None:
    out = np.zeros(1, np.int32)
    CodeObject(link(tmp_path / "out", "--arch", "gfx942", NEWER)).run("k", 1, 1, [out])
    assert out == 24


@pytest.mark.parametrize(
    ("old", "new", "record"),
    [
        # The two chunks of the runtime version become an operand each.
        (
            chunks(20, 24, 1, 2, 7, 0, 0, 0, 32, 1),
            chunks(20, 25, 1, 2, 7, 0, 0, 0, 0, 1),
            r"the DICompileUnit record at byte \d+ has 25 operands, not 24",
        ),
        # The fence gets another code.
        (
            chunks(36, 1, 2, 6, 1),
            chunks(36, 3, 2, 6, 1),
            r"the instruction record at byte \d+ has the unknown code 100",
        ),
    ],
    ids=["operand", "instruction"],
)
def test_bitcode_that_is_too_new(tmp_path: Path, old: str, new: str, record: str) -> None:
    message = link_error(tmp_path / "out", "--arch", "gfx942", changed(old, new, tmp_path / "new.bc"))
    assert f"new.bc: the bitcode is too new: LLVM 24.0.0git wrote it, and Offload has LLVM {OURS}" in message
    assert re.search(record, message)


@pytest.mark.parametrize(
    ("writer", "verdict"),
    [
        ("clang version 99.1.0 (vendor)", f"the IR is too new: LLVM 99.1.0 wrote it, and Offload has LLVM {OURS}"),
        ("rustc version 2.0 with LLVM version 99.1.0", "LLVM 99.1.0 wrote it"),
        ("triton", f"one newer than Offload's {OURS} may have"),
    ],
)
def test_text_that_is_too_new(tmp_path: Path, writer: str, verdict: str) -> None:
    text = NEWER.with_suffix(".ll").read_text().replace("fence seq_cst", "fence someday")
    (tmp_path / "new.ll").write_text(f'{text}!llvm.ident = !{{!3}}\n!3 = !{{!"{writer}"}}\n')
    message = link_error(tmp_path / "out", "--arch", "gfx942", tmp_path / "new.ll")
    assert verdict in message and re.search(r"line 4: .*\n *fence someday\n", message)


def test_the_codes_of_records_are_those_of_our_llvm() -> None:
    header = (LLVM.parent / "include/llvm/Bitcode/LLVMBitCodes.h").read_text()
    ours = (ROOT / "llvm/src/release/bitcode.rs").read_text()
    for kind, prefix in {
        "constant": "CST_CODE",
        "instruction": "FUNC_CODE",
        "metadata": "METADATA",
        "type": "TYPE_CODE",
    }.items():
        last = max(map(int, re.findall(rf"\b{prefix}_\w+ =\s+(\d+)", header)))
        assert f'"{kind}", {last})' in ours


def test_an_intrinsic_that_is_too_new(tmp_path: Path) -> None:
    text = NEWER.with_suffix(".ll").read_text().replace("fence seq_cst", "call void @llvm.someday()")
    (tmp_path / "new.ll").write_text(text + 'declare void @llvm.someday()\n!99 = !{!"clang version 99.1.0"}\n')
    message = link_error(tmp_path / "out", "--arch", "gfx942", tmp_path / "new.ll")
    assert f"llvm.someday is not an intrinsic of LLVM {OURS}" in message and "LLVM 99.1.0 wrote" in message
