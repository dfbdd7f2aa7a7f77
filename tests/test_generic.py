"""Generic code: predicates, the options that it was compiled with, and the portable Program."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from check_kernels import CHECKS
from run_kernel import CodeObject
from support import (
    LLVM,
    TESTS,
    compiled,
    hidden_arguments,
    hip,
    hip_by_clang,
    hip_flags,
    link,
    link_error,
    metadata,
    offload,
    run,
)

PROBES = TESTS / "probes"
HEADER = "#include <hip/hip_runtime.h>\n"


def generic(source: str, *flags: str) -> Path:
    return hip(HEADER + source, "amdgcnspirv", *flags)


def spirv(source: str, *flags: str) -> Path:
    backend = ["-nogpulib", "-use-spirv-backend", "-fvisibility=default", "-O3", "-c"]
    return compiled(HEADER + source, ".spv", *hip_flags("amdgcnspirv"), *backend, *flags)


def program(folder: Path, *arguments: object) -> Path:
    return link(folder / "app.program", "--arch", "amdgcnspirv", *arguments)


def stored(image: Path, kernel: str = "k", count: int = 1) -> list[int]:
    out = np.zeros(count, np.int32)
    CodeObject(image).run(kernel, 1, 1, [out])
    return out.tolist()


def optimized(folder: Path, *arguments: object) -> str:
    return link(folder / "out.ll", "--arch", "gfx942", *arguments).read_text()


# Predicates. Clang 22 has no builtins for them, but can spell their encoding as constants.

GUARDS = r"""
extern __device__ const bool is_gfx942 asm("llvm.amdgcn.is.gfx942");
#define PLAIN __device__ __noinline__ __attribute__((optnone))
PLAIN void only_for_gfx942(int *p);
PLAIN bool asks_elsewhere();
PLAIN void acts_elsewhere(bool, int *p);
PLAIN bool asks() { return is_gfx942; }
PLAIN bool asks_twice_removed() { return !!asks(); }
PLAIN void asks_into(bool &answer) { answer = is_gfx942; }
PLAIN void acts(bool answer, int *p) { if (answer) only_for_gfx942(p); }
PLAIN void acts_by_reference(const bool &answer, int *p) { acts(answer, p); }
PLAIN bool both(bool other) { return other && is_gfx942; }
struct Traits { int size; bool matrix; };
PLAIN Traits traits(int size) { return {size, is_gfx942}; }
PLAIN void acts_on_traits(Traits t, int *p) { if (t.matrix) only_for_gfx942(p); }
struct Gpu {
  bool matrix;
  PLAIN Gpu() : matrix(is_gfx942) {}
  PLAIN void act(int *p) const { if (matrix) only_for_gfx942(p); }
};
template <class F> PLAIN void call(F f) { f(); }
#define K(NAME, ...) extern "C" __global__ void NAME(int *p) { __VA_ARGS__; p[0]++; }
K(direct, if (is_gfx942) only_for_gfx942(p))
K(variable, bool a = is_gfx942; int b = a ? 4 : 2; if (b > 3) only_for_gfx942(p))
K(reference, bool a = is_gfx942; bool &b = a; if (b) only_for_gfx942(p))
K(conjunction, if (p[1] && is_gfx942) only_for_gfx942(p))
K(loop, for (int i = 0; i < (is_gfx942 ? p[1] : 0); i++) if (is_gfx942) only_for_gfx942(p))
K(switched, switch (is_gfx942 ? 942 : 0) { case 942: only_for_gfx942(p); })
K(result, if (asks_twice_removed()) only_for_gfx942(p))
K(mixed_result, if (both(p[1])) only_for_gfx942(p))
K(out_parameter, bool a; asks_into(a); if (a) only_for_gfx942(p))
K(argument, acts(is_gfx942, p))
K(by_reference, acts_by_reference(asks(), p))
K(field, acts_on_traits(traits(p[1]), p))
K(object, Gpu gpu; gpu.act(p))
K(lambda, bool a = is_gfx942; [&] { if (a) only_for_gfx942(p); }())
K(lambda_passed_on, bool a = is_gfx942; call([=] { if (a) only_for_gfx942(p); }); call([&] { acts(a, p); }))
K(other_file, acts_elsewhere(asks_elsewhere(), p))
K(wave, if (warpSize == 64) only_for_gfx942(p))
"""
ELSEWHERE = r"""
extern __device__ const bool is_gfx942 asm("llvm.amdgcn.is.gfx942");
typedef float f4 __attribute__((ext_vector_type(4)));
__device__ __noinline__ void only_for_gfx942(int *p) {
  __shared__ volatile int large[LDS / 4];
  large[p[1]] = 1;
  *(f4 *)p = __builtin_amdgcn_mfma_f32_16x16x4f32(1, 2, *(f4 *)p, 0, 0, 0);
  printf("matrix\n");
}
__device__ __noinline__ bool asks_elsewhere() { return is_gfx942; }
__device__ __noinline__ void acts_elsewhere(bool answer, int *p) { if (answer) only_for_gfx942(p); }
"""


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(("compiled_at", "level"), [("-O0", "-O0"), ("-O3", "-O0"), ("-O0", "-O3"), ("-O3", "-O3")])
def test_guarded_code_is_removed(compiled_at: str, level: str, saved: bool, tmp_path: Path) -> None:
    inputs = [generic(GUARDS, compiled_at), generic(ELSEWHERE, compiled_at, "-DLDS=100000")]
    out = link(tmp_path / "out.hsaco", "--arch", "gfx1100", level, *([program(tmp_path, *inputs)] if saved else inputs))
    assert set(metadata(out)) == set(re.findall(r"^K\((\w+)", GUARDS, re.M))
    for name, kernel in metadata(out).items():
        assert (kernel[".group_segment_fixed_size"], hidden_arguments(out)[name]) == (0, set()), name
        assert stored(out, name, 4) == [1, 0, 0, 0], name


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_guarded_code_stays_where_it_holds(level: str, tmp_path: Path) -> None:
    out = link(
        tmp_path / "out.hsaco", "--arch", "gfx942", generic(GUARDS, level), generic(ELSEWHERE, level, "-DLDS=400")
    )
    for name, kernel in metadata(out).items():
        assert kernel[".group_segment_fixed_size"] == 400, name
        assert "hostcall_buffer" in hidden_arguments(out)[name], name


def test_unguarded_instruction_has_its_path(tmp_path: Path) -> None:
    caller = generic(
        '__device__ void acts_elsewhere(bool, int *);\nextern "C" __global__ void k(int *p) { acts_elsewhere(*p, p); }',
        "-g",
    )
    message = link_error(tmp_path / "out.hsaco", "--arch", "gfx1100", caller, generic(ELSEWHERE, "-O3", "-DLDS=400"))
    assert "gfx1100 lacks __builtin_amdgcn_mfma_f32_16x16x4f32" in message
    assert re.search(r"from k .*source\.cpp:3\n.*acts_elsewhere.*\n.*only_for_gfx942", message)


WAVE = """extern "C" __global__ void k(int *p) {
  if (threadIdx.x == 63) p[0] = warpSize, p[1] = __lane_id();
  int votes = __popcll(__ballot(1)), last = __builtin_amdgcn_readlane(threadIdx.x, warpSize - 1);
  if (threadIdx.x == 0) p[2] = votes, p[3] = last;
}"""


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ("gfx942", 64),
        ("gfx1100", 32),
        ("gfx1100 -O0", 32),
        ("gfx1100 --wave-size 64", 64),
        ("gfx1030 --wave-size 64 -O0", 64),
    ],
)
def test_wave_size(flags: str, size: int, saved: bool, tmp_path: Path) -> None:
    source = program(tmp_path, generic(WAVE)) if saved else generic(WAVE)
    out = np.zeros(4, np.int32)
    CodeObject(link(tmp_path / "out.hsaco", "--arch", *flags.split(), source)).run("k", 1, 64, [out])
    assert out.tolist() == [size, size - 1, size, size - 1]


# Specialization constants

SPECIALIZED = """
__device__ int __spirv_SpecConstant(int, int);
__device__ float __spirv_SpecConstant(int, float);
extern "C" __global__ void k(int *p) { p[0] = __spirv_SpecConstant(7, 5), p[1] = 2 * __spirv_SpecConstant(8, 1.5f); }
"""


@pytest.mark.parametrize("producer", [generic, spirv])
def test_specialization_constants(producer: object, tmp_path: Path) -> None:
    source, out = producer(SPECIALIZED), tmp_path / "out.hsaco"

    def values(*arguments: object) -> list[int]:
        return stored(link(out, "--arch", "gfx942", *arguments), count=2)

    assert values(source) == [5, 3]
    assert values(source, "-O0", "--spec-constant", "7=-9", "--spec-constant", "8=10.5") == [-9, 21]
    assert values(program(tmp_path, source), "--spec-constant", "7=0x10") == [16, 3]
    saved = program(tmp_path, source, "--spec-constant", "7=1", "--spec-constant", "8=2")
    assert values(saved) == [1, 4]
    assert values(saved, "--spec-constant", "8=3") == [1, 6]
    for bad in ("7=many", "7=1.5", "7=99999999999", "8=1e300"):
        assert f"constant {bad[0]}" in link_error(
            tmp_path / "no.hsaco", "--arch", "gfx942", source, "--spec-constant", bad
        )


# The options that the code was compiled with

MATH = """extern "C" __global__ void k(float *p) {
  p[0] = p[1] / p[2], p[3] = sqrtf(p[4]), p[5] = p[6] * p[7] + p[8], p[9] = expf(p[10]);
}"""


def arithmetic(image: Path) -> tuple[list[str], list[str]]:
    """The floating-point instructions, and the modes in the kernel's descriptor."""
    code = run(LLVM / "llvm-objdump", "-d", image).stdout
    descriptor = run(LLVM / "llvm-objdump", "-D", "--disassemble-symbols=k.kd", image).stdout
    operations = {name.replace("fmac", "fma") for name in re.findall(r"^\t(v_\w+_f32)", code, re.M)}
    return sorted(operations), re.findall(r"float_\w+ \d", descriptor)


@pytest.mark.parametrize("producer", [generic, spirv])
@pytest.mark.parametrize(
    "flag",
    [
        "-O3",
        "-ffast-math",
        "-ffinite-math-only",
        "-fgpu-flush-denormals-to-zero",
        "-fno-hip-fp32-correctly-rounded-divide-sqrt",
        "-ffp-contract=off",
    ],
)
def test_numerics_equal_the_native_build(flag: str, producer: object, tmp_path: Path) -> None:
    # Clang 22's SPIR-V does not say where contraction is allowed.
    native_flags = [flag, "-ffp-contract=off"] if producer is spirv and flag == "-ffast-math" else [flag]
    expected = arithmetic(hip_by_clang(HEADER + MATH, "gfx942", *native_flags))
    for source in (producer(MATH, flag), program(tmp_path, producer(MATH, flag))):
        assert arithmetic(link(tmp_path / "out.hsaco", "--arch", "gfx942", source)) == expected, source


@pytest.mark.parametrize(
    ("compiled_with", "option", "is_precise", "flushes"),
    [
        ("-O3", "--fast-math", False, False),
        ("-ffast-math", "--no-fast-math", True, False),
        ("-O3", "--flush-denormals", True, True),
        ("-fgpu-flush-denormals-to-zero", "--no-flush-denormals", True, False),
    ],
)
def test_options_override_the_compiler_flags(
    compiled_with: str, option: str, is_precise: bool, flushes: bool, tmp_path: Path
) -> None:
    source = generic(MATH, compiled_with)
    (tmp_path / "late").mkdir()
    for arguments in (
        [source, option],
        [program(tmp_path, source, option)],
        [program(tmp_path / "late", source), option],
    ):
        operations, modes = arithmetic(link(tmp_path / "out.hsaco", "--arch", "gfx942", *arguments))
        assert ("v_div_fixup_f32" in operations) == is_precise
        assert ("float_denorm_mode_32 0" in modes) == flushes


@pytest.mark.parametrize("producer", [generic, spirv])
@pytest.mark.parametrize(
    ("compiled_at", "options", "is_optimized"),
    [("-O0", [], False), ("-O2", [], True), ("-O0", ["-O3"], True), ("-O3", ["-O0"], False)],
)
def test_level_is_the_compilers_unless_given(
    compiled_at: str, options: list[str], is_optimized: bool, producer: object, tmp_path: Path
) -> None:
    source = producer(
        '__device__ int f(int x) { return x + 1; }\nextern "C" __global__ void k(int *p) { *p = f(*p); }', compiled_at
    )
    for arguments in ([source, *options], [program(tmp_path, source, *options)]):
        assert ("alloca" not in optimized(tmp_path, *arguments)) == is_optimized


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_debug_info(level: str, saved: bool, tmp_path: Path) -> None:
    source = hip(TESTS / "emulator/kernels.hip", "amdgcnspirv", "-g", level)
    out = link(tmp_path / "out.hsaco", "--arch", "gfx1100", program(tmp_path, source) if saved else source)
    code = CodeObject(out)
    for name in ("saxpy", "reduce", "globals", "call_stack"):
        CHECKS[name](code)
    assert "kernels.hip" in run(LLVM / "llvm-dwarfdump", "--debug-line", out).stdout
    for name in ("saxpy", "visits"):
        assert "DW_AT_decl_line" in run(LLVM / "llvm-dwarfdump", f"--name={name}", out).stdout


# The portable Program


def test_program_of_format_1_still_runs(tmp_path: Path) -> None:
    """Saved from probes/kernels.clang22.bc. It is finalized with no ROCm in sight."""
    wanted = ["saxpy", "math_f32", "shuffle", "print"]
    for arch in ("gfx942", "gfx1100"):
        kernels = [word for name in wanted for word in ("--kernel", name)]
        out = tmp_path / f"{arch}.hsaco"
        offload("finalize", "--arch", arch, "--rocm-path", tmp_path, *kernels, PROBES / "format1.program", "-o", out)
        assert set(metadata(out)) == set(wanted)
        for name in wanted:
            CHECKS[name](CodeObject(out))


@pytest.mark.parametrize(
    ("at", "keep", "cause"),
    [
        (8, None, "format version 0"),
        (20, None, "checksum"),
        (5000, None, "checksum"),
        (0, 10, "cut short"),
        (0, 30, "cut short"),
        (0, 999, "checksum"),
    ],
)
def test_damaged_program_is_refused(at: int, keep: int | None, cause: str, tmp_path: Path) -> None:
    data = bytearray((PROBES / "format1.program").read_bytes())
    data[at] ^= keep is None
    (tmp_path / "bad.program").write_bytes(data[:keep])
    assert re.search(
        f"bad.program: .*{cause}", link_error(tmp_path / "out.hsaco", "--arch", "gfx942", tmp_path / "bad.program")
    )


def test_program_is_the_same_wherever_it_is_linked(tmp_path: Path) -> None:
    first = program(tmp_path, "-j1", PROBES / "printf.clang22.bc", PROBES / "shuffle.backend23.spv").read_bytes()
    copies = [shutil.copy(PROBES / name, tmp_path) for name in ("printf.clang22.bc", "shuffle.backend23.spv")]
    assert program(tmp_path, "-j3", *copies).read_bytes() == first


def test_program_needs_its_libraries_when_linked(tmp_path: Path) -> None:
    message = link_error(
        tmp_path / "no.program", "--arch", "amdgcnspirv", "--rocm-path", tmp_path, PROBES / "saxpy.clang22.bc"
    )
    assert "--rocm-path" in message


def test_malloc_comes_from_the_finalizing_machine(tmp_path: Path) -> None:
    saved, other = program(tmp_path, PROBES / "malloc.clang22.bc", PROBES / "saxpy.clang22.bc"), tmp_path / "rocm"
    other.mkdir()
    assert (
        "heap_v1"
        in hidden_arguments(link(tmp_path / "a.hsaco", "--arch", "gfx942", "--rocm-path", other, saved))["heap"]
    )
    (other / "ockl.ll").write_text("""target triple = "amdgcn-amd-amdhsa"
        @arena = internal addrspace(1) global [4 x i32] zeroinitializer
        define i64 @__ockl_dm_alloc(i64 %size) { ret i64 ptrtoint (ptr addrspace(1) @arena to i64) }
        define void @__ockl_dm_dealloc(i64 %address) { ret void }
        define i64 @__ockl_get_local_id(i32 %axis) { unreachable }
    """)
    run(LLVM / "llvm-as", other / "ockl.ll", "-o", other / "ockl.bc")
    code, out = (
        CodeObject(link(tmp_path / "b.hsaco", "--arch", "gfx942", "--rocm-path", other, saved)),
        np.zeros(1, np.int32),
    )
    code.run("heap", 1, 1, [out, np.int32(3)])
    assert out[0] == 3
    # All else still comes from the Program.
    CHECKS["saxpy"](code)


def test_several_targets_give_a_bundle(tmp_path: Path) -> None:
    arches, bundle = ["gfx90a:xnack+", "gfx942", "gfx1100"], tmp_path / "out.hipfb"
    saved = program(tmp_path, PROBES / "saxpy.translator.spv")
    offload("finalize", *(f"--arch={arch}" for arch in arches), saved, "-o", bundle)
    for arch in arches:
        entry, image = f"--targets=hipv4-amdgcn-amd-amdhsa--{arch}", tmp_path / "entry.hsaco"
        run(LLVM / "clang-offload-bundler", "--unbundle", "--type=o", entry, f"--input={bundle}", f"--output={image}")
        assert image.read_bytes() == link(tmp_path / "alone.hsaco", "--arch", arch, saved).read_bytes()
        CHECKS["saxpy"](CodeObject(image))


# Hand-tuned functions

TUNABLE = """
__device__ int plain() { return 1; }
__device__ inline int inlined() { return 1; }
__device__ int (*const pointer)() = plain;
extern "C" __global__ void k(int *p) { p[0] = plain(), p[1] = inlined(), p[2] = pointer(); }
"""


def tuned(arch: str) -> Path:
    return hip(
        f"{HEADER}__device__ int plain() {{ return {arch[3:]}; }}\n__device__ int inlined() {{ return {arch[3:]}; }}",
        arch,
    )


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("producer", [generic, spirv])
def test_native_definitions_win(producer: object, order: int, saved: bool, tmp_path: Path) -> None:
    inputs = [producer(TUNABLE), tuned("gfx942"), tuned("gfx1100")][::order]
    inputs = [program(tmp_path, *inputs)] if saved else inputs
    for arch, value in [("gfx942", 942), ("gfx1100", 1100), ("gfx90a", 1)]:
        assert stored(link(tmp_path / "out.hsaco", "--arch", arch, *inputs), count=3) == [value] * 3


def test_native_module_can_join_a_saved_program(tmp_path: Path) -> None:
    saved = program(tmp_path, generic(TUNABLE))
    assert stored(link(tmp_path / "out.hsaco", "--arch", "gfx942", saved, tuned("gfx942")), count=3)[::2] == [942, 942]
    assert "call" not in re.findall(r"define[^\n]*@k\(.*?\n}", optimized(tmp_path, saved), re.S)[0]


@pytest.mark.parametrize("order", [1, -1])
def test_archive_can_bring_a_native_definition(order: int, tmp_path: Path) -> None:
    members = {"generic.bc": generic("__device__ int plain() { return 1; }"), "gfx942.bc": tuned("gfx942")}
    copies = [shutil.copy(path, tmp_path / name) for name, path in members.items()]
    run(LLVM / "llvm-ar", "rcS", tmp_path / "lib.a", *copies[::order])
    inputs = [
        generic('__device__ int plain();\nextern "C" __global__ void k(int *p) { *p = plain(); }'),
        tmp_path / "lib.a",
    ]
    for arguments in (inputs, [program(tmp_path, *inputs)]):
        for arch, value in [("gfx942", 942), ("gfx1100", 1)]:
            assert stored(link(tmp_path / "out.hsaco", "--arch", arch, *arguments)) == [value]
