"""Inputs from other compilers and editors, and the search for ROCm's device libraries."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject
from support import LLVM, ROCM, SDK, TESTS, link, link_error, run

NEW_CODE = """
target triple = "amdgcn-amd-amdhsa"
define i32 @_Z13from_new_code4PairPKi(i32 %a, float %b, ptr %more) {
  %value = load i32, ptr %more
  %sum = add i32 %a, %value
  ret i32 %sum
}
"""
NEEDS_OCKL = TESTS / "cases/amd-control-constant.ll"
NEEDS_NOTHING = TESTS / "cases/amd-callee-with-foreign-feature.ll"
SYSTEM = ["/opt/rocm*", "/usr/lib/llvm-*/lib/clang/*/amdgcn", "/usr/lib/*/amdgcn", "/usr/lib*/amdgcn"]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("version", [14, 16, 19])
def test_bitcode_from_an_older_clang(version: int, level: str, tmp_path: Path) -> None:
    (tmp_path / "new.ll").write_text(NEW_CODE)
    image = link(tmp_path / "out", level, TESTS / f"other-clangs/clang-{version}.bc", tmp_path / "new.ll")
    code, out, pair = CodeObject(image), np.zeros(4, np.float32), np.array((10, 0.5), "i4,f4")
    code.run("old", 1, 4, [out, pair])
    np.testing.assert_allclose(out, np.sin(0.5) + np.array([16, 14, 12, 10]), rtol=1e-6)
    assert code.variable("visits", np.int32) == 4
    run(LLVM / "llvm-dwarfdump", "--verify", image)


def test_code_that_reads_the_hidden_arguments_of_version_4_is_refused(tmp_path: Path) -> None:
    flag = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdgpu_code_object_version", i32 400}\n'
    (tmp_path / "old.ll").write_text((TESTS / "cases/amd-stale-no-heap-attribute.ll").read_text() + flag)
    message = link_error(tmp_path / "out", "--arch", "gfx942", tmp_path / "old.ll")
    assert "old.ll is for code object version 4" in message and "-mcode-object-version=5" in message


def test_text_as_editors_save_it(tmp_path: Path) -> None:
    saved = tmp_path / "My Kernels (1).LL"
    saved.write_bytes(b"\xef\xbb\xbf" + NEEDS_OCKL.read_bytes().replace(b"\n", b"\r\n"))
    clean = link(tmp_path / "clean", "--arch", "gfx942", NEEDS_OCKL)
    assert link(tmp_path / "out", "--arch", "GFX942", saved).read_bytes() == clean.read_bytes()

    saved.write_text(NEEDS_OCKL.read_text(), "utf-16")
    assert "textual IR in UTF-8" in link_error(tmp_path / "wide", "--arch", "gfx942", saved)


@pytest.fixture
def bare(tmp_path: Path) -> dict[str, str]:
    """An environment in which nothing points at any libraries."""
    return {"HOME": str(tmp_path / "home"), "PATH": "/nowhere", "OFFLOAD_CACHE_DIR": os.environ["OFFLOAD_CACHE_DIR"]}


def skip_if_rocm_is_installed() -> None:
    if any(any(Path("/").glob(pattern[1:])) for pattern in SYSTEM):
        pytest.skip("this machine has ROCm, which is found first")


def install(folder: Path, answer: int) -> None:
    """Makes a device library whose `__ockl_get_local_size` gives itself away."""
    folder.mkdir(parents=True)
    text = f"define linkonce_odr i64 @__ockl_get_local_size(i32 %axis) {{ ret i64 {answer} }}"
    run(LLVM / "llvm-as", "-o", folder / "ockl.bc", input=f'target triple = "amdgcn-amd-amdhsa"\n{text}')


def answer(tmp_path: Path, environment: dict[str, str], *options: object) -> int:
    image, out = link(tmp_path / "out", "--arch", "gfx942", *options, NEEDS_OCKL, env=environment), np.zeros(1, "i8")
    CodeObject(image).run("k", 1, 1, [out])
    return int(out[0])


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("ROCM_PATH", "amdgcn/bitcode"),
        ("ROCM_PATH", "lib/llvm/lib/clang/20/lib/amdgcn/bitcode"),
        ("ROCM_PATH", "lib/clang/17/amdgcn/bitcode"),
        ("HIP_DEVICE_LIB_PATH", "."),
        ("CONDA_PREFIX", "lib/amdgcn/bitcode"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/_rocm_sdk_core/lib/llvm/amdgcn/bitcode"),
        ("VIRTUAL_ENV", "lib/python3.11/site-packages/triton/backends/amd/lib"),
        ("HOME", ".local/lib/python3.11/site-packages/triton/backends/amd/lib"),
        ("HOME", ".cache/offload-sdk/rocm/amdgcn/bitcode"),
        ("OFFLOAD_SDK", "rocm/amdgcn/bitcode"),
    ],
)
def test_each_layout_is_found(variable: str, folder: str, bare: dict[str, str], tmp_path: Path) -> None:
    if variable not in ("ROCM_PATH", "HIP_DEVICE_LIB_PATH"):
        skip_if_rocm_is_installed()
    root = tmp_path / "odd [name] *"
    install(root / folder, 42)
    assert answer(tmp_path, bare | {variable: str(root)}) == 42


def test_the_flag_beats_the_environment_and_a_newer_version_an_older(bare: dict[str, str], tmp_path: Path) -> None:
    for number, folder in enumerate(
        ["flag", "hip", "rocm/lib/clang/9/amdgcn/bitcode", "rocm/lib/clang/20/amdgcn/bitcode"]
    ):
        install(tmp_path / folder, number)
    bare["ROCM_PATH"] = str(tmp_path / "rocm")
    assert answer(tmp_path, bare) == 3
    bare["HIP_DEVICE_LIB_PATH"] = str(tmp_path / "hip")
    assert answer(tmp_path, bare) == 1
    assert answer(tmp_path, bare, "--rocm-path", tmp_path / "flag") == 0
    # The cache does not outlive an upgrade.
    shutil.rmtree(tmp_path / "hip")
    install(tmp_path / "hip", 4)
    assert answer(tmp_path, bare) == 4


def test_a_miss_says_where_we_looked(bare: dict[str, str], tmp_path: Path) -> None:
    skip_if_rocm_is_installed()
    link(tmp_path / "fine", "--arch", "gfx942", NEEDS_NOTHING, env=bare)
    message = link_error(tmp_path / "out", "--arch", "gfx942", NEEDS_OCKL, env=bare | {"ROCM_PATH": "/odd [name]"})
    for text in "__ockl_get_local_size", "reached from k", "--rocm-path", "ROCM_PATH", "/opt/rocm", "/odd [name]\n":
        assert text in message


def test_a_symbol_that_the_libraries_lack(tmp_path: Path) -> None:
    (tmp_path / "in.ll").write_text(NEEDS_OCKL.read_text().replace("get_local_size", "no_such_thing"))
    message = link_error(tmp_path / "out", "--arch", "gfx942", tmp_path / "in.ll")
    assert "undefined symbol: __ockl_no_such_thing" in message and f"{ROCM}/amdgcn/bitcode lack it too" in message


def test_libraries_as_old_as_debian_12s_are_passed_over(bare: dict[str, str], tmp_path: Path) -> None:
    install(old := tmp_path / "old/amdgcn/bitcode", 1)
    for processor in "900", "90a", "940", "1036":
        (old / f"oclc_isa_version_{processor}.bc").touch()
    message = link_error(tmp_path / "out", "--arch", "gfx942", "--rocm-path", tmp_path / "old", NEEDS_OCKL)
    assert f"those in {old} are older than ROCm 5.7" in message
    install(tmp_path / "new", 2)
    assert answer(tmp_path, bare | {"HIP_DEVICE_LIB_PATH": str(old), "ROCM_PATH": str(tmp_path / "new")}) == 2


def test_a_damaged_library_is_named(tmp_path: Path) -> None:
    (tmp_path / "ockl.bc").write_bytes((SDK / "ockl20/ockl.bc").read_bytes()[:5000])
    assert f"{tmp_path}/ockl.bc" in link_error(
        tmp_path / "out", "--arch", "gfx942", "--rocm-path", tmp_path, NEEDS_OCKL
    )


def test_libraries_named_as_inputs_give_the_same_image(bare: dict[str, str], tmp_path: Path) -> None:
    found = link(tmp_path / "found", "--arch", "gfx942", "--rocm-path", SDK / "ockl20", NEEDS_OCKL)
    libraries = [SDK / "ockl20/ocml.bc", SDK / "ockl20/ockl.bc"]
    assert (
        link(tmp_path / "named", "--arch", "gfx942", NEEDS_OCKL, *libraries, env=bare).read_bytes()
        == found.read_bytes()
    )
