"""Real HIP kernels become code objects that load and compute the right values, for every target and setting."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np
import pytest

from check_kernels import CHECKS
from run_kernel import CodeObject
from support import LLVM, ROOT, SDK, TESTS, check_load, hidden_arguments, hip, link, metadata, run

KERNELS = TESTS / "emulator/kernels.hip"
LIBRARY = sorted((ROOT / "examples/library").glob("*.hip"))
PROCESSORS = re.findall(
    r"^  (gfx(?:9\w\w|1[0-2]\w\w|[\d-]+generic)) +- Select",
    run(LLVM / "llc", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=help", input="").stderr,
    re.M,
)
# It names no processor, and uses ocml, ockl, LDS, a variable and the hostcall buffer.
ANY_TARGET = """
target triple = "amdgcn-amd-amdhsa"
@shared = internal addrspace(3) global [64 x double] poison
@angle = addrspace(1) global double 0.5
@__oclc_ISA_version = external addrspace(4) constant i32
declare i64 @__ockl_get_local_id(i32)
declare i32 @__ockl_lane_u32()
declare i64 @__ockl_printf_begin(i64)

define amdgpu_kernel void @k(ptr %out) {
  %i = call i64 @__ockl_get_local_id(i32 0)
  %lane = call i32 @__ockl_lane_u32()
  %x = load double, ptr addrspace(1) @angle
  %y = call double @llvm.exp.f64(double %x)
  %z = uitofp i32 %lane to double
  %sum = fadd double %y, %z
  %cell = getelementptr double, ptr addrspace(3) @shared, i64 %i
  store volatile double %sum, ptr addrspace(3) %cell
  %back = load volatile double, ptr addrspace(3) %cell
  %at = getelementptr double, ptr %out, i64 %i
  store double %back, ptr %at
  ret void
}

define amdgpu_kernel void @prints() {
  call i64 @__ockl_printf_begin(i64 0)
  ret void
}

define amdgpu_kernel void @isa(ptr %out) {
  %version = load i32, ptr addrspace(4) @__oclc_ISA_version
  store i32 %version, ptr %out
  ret void
}
"""


@pytest.fixture
def any_target(tmp_path: Path) -> Path:
    (tmp_path / "any.ll").write_text(ANY_TARGET)
    return tmp_path / "any.ll"


def check_all(image: Path) -> None:
    code = CodeObject(image)
    assert set(code.kernels) == set(CHECKS)
    for check in CHECKS.values():
        check(code)
    assert {name: wanted for name, wanted in hidden_arguments(image).items() if wanted} == {
        "print": {"hostcall_buffer"}
    }


def check_any_target(image: Path, wave_size: int) -> None:
    out = np.zeros(64)
    CodeObject(image).run("k", 1, 64, [out])
    np.testing.assert_allclose(out, np.exp(0.5) + np.arange(64) % wave_size, rtol=1e-15)


def elf_flags(image: Path) -> list[str]:
    return re.findall(r"(?:Flags|ABI Version):.*", run(LLVM / "llvm-readelf", "-h", image).stdout)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_the_kernels_compute_the_right_values_and_load(arch: str, level: str, tmp_path: Path) -> None:
    image = link(tmp_path / "out", "--arch", arch, level, hip(KERNELS, arch, level))
    check_all(image)
    check_load(image)


@pytest.mark.parametrize(
    ("arch", "compile_flags", "link_flags"),
    [
        ("gfx942", [], ["-O1", "--rocm-path", SDK / "ockl20"]),
        ("gfx1201", [], ["-O0", "--rocm-path", SDK / "ockl20"]),
        ("gfx1100", ["-mwavefrontsize64", "-mcode-object-version=5"], ["-O2"]),
        ("gfx90a:xnack+", ["-Xclang", "-disable-llvm-passes"], []),
    ],
    ids=["newer libraries", "newer libraries at -O0", "wave64 and v5", "unoptimised input"],
)
def test_the_kernels_in_other_settings(
    arch: str, compile_flags: list[str], link_flags: list[object], tmp_path: Path
) -> None:
    check_all(link(tmp_path / "out", *link_flags, hip(KERNELS, arch, *compile_flags)))


def test_llvm_lists_its_processors() -> None:
    assert {"gfx900", "gfx90a", "gfx1251", "gfx9-4-generic", "gfx12-generic"} <= set(PROCESSORS)


@pytest.mark.parametrize("arch", PROCESSORS)
def test_every_processor(arch: str, any_target: Path, tmp_path: Path) -> None:
    image = link(tmp_path / "out", "--arch", arch, any_target)
    assert hidden_arguments(image) == {"k": set(), "isa": set(), "prints": {"hostcall_buffer"}}
    listing = run(LLVM / "llvm-objdump", "-d", image).stdout
    assert "<unknown>" not in listing and ".long" not in listing
    by_llc = tmp_path / "empty.o"
    run(LLVM / "llc", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-filetype=obj", "-o", by_llc, input="")
    assert elf_flags(image) == elf_flags(by_llc)

    if (vendors := SDK / f"rocm/amdgcn/bitcode/oclc_isa_version_{arch[3:]}.bc").exists():
        version = re.findall(r"constant i32 (\d+)", run(LLVM / "llvm-dis", vendors, "-o", "-").stdout)[0]
        assert re.search(rf"mov_b32.*{int(version):#x}\b", listing.split("<isa>:")[1])
    if re.match(r"gfx(90a|9-4|9[45]|10-3|103|11|12(?!-?5))", arch):
        check_any_target(image, 64 if arch.startswith("gfx9") else 32)


@pytest.mark.parametrize("arch", ["gfx90a:xnack+", "gfx90a:sramecc-:xnack-", "gfx942:sramecc+", "gfx1010:xnack-"])
def test_target_features(arch: str, any_target: Path, tmp_path: Path) -> None:
    image = link(tmp_path / "out", "--arch", arch, any_target)
    assert f"amdgcn-amd-amdhsa--{arch}'" in run(LLVM / "llvm-readelf", "--notes", image).stdout
    check_load(image)


@pytest.mark.parametrize(
    ("arch", "wave_size", "version", "level"),
    [("gfx1030", 64, 5, 0), ("gfx1030", 32, 6, 1), ("gfx1100", 32, 5, 2), ("gfx1201", 64, 6, 3), ("gfx942", 64, 5, 1)],
)
def test_wave_sizes_versions_and_levels(
    arch: str, wave_size: int, version: int, level: int, any_target: Path, tmp_path: Path
) -> None:
    options = ["--wave-size", wave_size, "--code-object-version", version, f"-O{level}"]
    image = link(tmp_path / "out", "--arch", arch, *options, any_target)
    assert metadata(image)["k"][".wavefront_size"] == wave_size
    assert image.read_bytes()[8] == version - 2
    check_any_target(image, wave_size)
    check_load(image)


@pytest.mark.parametrize("flags", [[], ["-g"]], ids=["plain", "debug info"])
def test_the_bytes_are_the_same_at_any_thread_count_and_from_the_cache(flags: list[str], tmp_path: Path) -> None:
    inputs = [hip(source, "gfx942", *flags) for source in [KERNELS, *LIBRARY]]
    runs = [["--no-cache", "-j1"], ["--no-cache", "-j2"], ["--no-cache", "-j7"], [], []]
    images = {link(tmp_path / "out", *options, *inputs).read_bytes() for options in runs}
    # A new image of old units.
    images.add(link(tmp_path / "out", "--export-symbol", "nothing", *inputs).read_bytes())
    assert len(images) == 1


def test_the_sample_library(tmp_path: Path) -> None:
    image = link(tmp_path / "out", *(hip(source, "gfx942") for source in LIBRARY))
    code, values = CodeObject(image), np.random.default_rng(0).normal(size=(2, 128)).astype(np.float32)

    def result(kernel: str, *more: np.int32) -> np.ndarray:
        code.run(kernel, 2, 128, [rows := values.copy(), *more])
        return rows

    scaled = (values - values.mean(1, keepdims=True)) / np.sqrt(values.var(1, keepdims=True) + 1e-5)
    gelu = 0.5 * scaled * (1 + np.vectorize(math.erf)(scaled / np.sqrt(2)))
    np.testing.assert_allclose(result("softmax"), np.exp(values) / np.exp(values).sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(result("norm_gelu"), gelu, atol=1e-5)
    np.testing.assert_allclose(result("mish", np.int32(256)), values * np.tanh(np.log1p(np.exp(values))), rtol=1e-5)
    values[1, 2] = np.nan
    assert code.run("report_nan", 2, 128, [values, np.int32(256)]).output == "value 130 is not a number\n"
    assert [name for name, wanted in hidden_arguments(image).items() if wanted] == ["report_nan"]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_debug_info_survives_across_units_and_files(level: str, tmp_path: Path) -> None:
    inputs = [hip(source, "gfx942", "-g", level) for source in [KERNELS, *LIBRARY]]
    image = link(tmp_path / "out", level, *inputs)
    run(LLVM / "llvm-dwarfdump", "--verify", image)

    symbols = {it[2]: int(it[0], 16) for it in map(str.split, run(LLVM / "llvm-nm", image).stdout.splitlines())}
    for source in [KERNELS, *LIBRARY]:
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if kernel := re.match(r'(?:KERNEL|extern "C" __global__.* void) (\w+)', line):
                place = run(LLVM / "llvm-symbolizer", "--obj", image, hex(symbols[kernel[1]])).stdout
                first_lines = "|".join(map(str, range(number, number + 4)))
                assert re.search(rf"{source.name}:({first_lines}):", place), f"{kernel[1]} is at {place}"

    def entry(name: str) -> str:
        return run(LLVM / "llvm-dwarfdump", "--name", name, image).stdout

    assert "DW_TAG_variable" in entry("centred")
    assert "reductions.hip" in entry("block_sum")
    for variable in "epsilon", "offsets":
        location = re.findall(r"DW_OP_addrx (0x\w+)", entry(variable))
        assert len(location) == 1, entry(variable)
        assert f"{symbols[variable]:#018x}" in run(LLVM / "llvm-dwarfdump", "--debug-addr", image).stdout

    stripped = link(tmp_path / "stripped", level, "--strip-debug", *inputs)
    assert ".debug_" not in run(LLVM / "llvm-readelf", "-S", stripped).stdout
    CHECKS["function_table"](CodeObject(image))
    check_load(image)
