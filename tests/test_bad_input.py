"""Damaged input gives an output, or status 1 and the input's name. damage.py runs many more mutations."""

import shutil
from pathlib import Path

import pytest

import damage
from support import CUDA, link, link_error, needs

HEADER = 'target triple = "amdgcn-amd-amdhsa"\n'
DEPTH = 1_000_000
NESTED = {
    "types": "@g = addrspace(1) global " + "[1 x " * DEPTH + "i32" + "]" * DEPTH + " zeroinitializer",
    "constants": "@a = global i8 0\n@g = global ptr " + "getelementptr (i8, ptr " * DEPTH + "@a" + ", i64 1)" * DEPTH,
    "metadata": "!a = !{!0}\n!0 = " + "!{" * DEPTH + "}" * DEPTH,
}


@pytest.mark.parametrize("kind", damage.KINDS)
def test_mutations_end_well(tmp_path, kind):
    if kind.endswith((".cubin", ".fatbin")) or kind == "nvidia.ptx":
        needs(CUDA / "bin/ptxas")
    data, path = damage.sound_input(kind, tmp_path).read_bytes(), tmp_path / f"damaged-{kind}"
    for seed in range(12):
        path.write_bytes(damage.mutated(data, seed))
        assert [damage.fault(command, path) for command in damage.KINDS[kind]] == [None] * len(damage.KINDS[kind]), seed


@pytest.mark.parametrize("what", NESTED)
def test_deeply_nested_ir_is_an_error(tmp_path, what):
    (tmp_path / "deep.ll").write_text(HEADER + NESTED[what])
    assert "deep.ll" in link_error(tmp_path / "out", tmp_path / "deep.ll", "--arch", "gfx942")


def test_a_reader_that_would_go_on_for_minutes_is_stopped(tmp_path):
    # For each of these types, LLVM's parser walks all that are inside it.
    chain = "".join(f"%{index + 1}=type{{%{index}}}\n" for index in range(100_000))
    (tmp_path / "chain.ll").write_text(f"{HEADER}%0=type{{i8}}\n{chain}")
    message = link_error(tmp_path / "out", tmp_path / "chain.ll", "--arch", "gfx942")
    assert "limit on time while reading" in message and "chain.ll" in message


def test_many_threads_fit_under_an_address_space_cap(tmp_path):
    source = Path(shutil.copy(damage.sound_input("amd.bc", tmp_path), tmp_path))
    assert damage.fault(("link", "-j", "128"), source) is None
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["", "define amdgpu_kernel void @k() { unreachable }"])
def test_code_of_no_size_is_not_damage(tmp_path, text):
    (tmp_path / "in.ll").write_text(HEADER + text)
    assert link(tmp_path / "out", tmp_path / "in.ll", "--arch", "gfx942").read_bytes().startswith(b"\x7fELF")
