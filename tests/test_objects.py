"""AMDGPU objects, alone and with bitcode. Above all, calls from one object into another."""

from __future__ import annotations

import random
import re
from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject, Fault
from support import BUILD, LLVM, check_load, compiled, hidden_arguments, link, link_error, metadata, opencl, run

KERNEL = "int f(int); kernel void k(global int *p) { p[0] = f(p[0]) + p[1]; }"
NO_KERNEL = "kernel void unrelated(global int *p) { *p = 1; }"


def elf(source: str, arch: str = "gfx942", *flags: object) -> Path:
    language = ["-x", "cl", "-cl-std=CL2.0", "--target=amdgcn-amd-amdhsa", "-nogpulib"]
    return compiled(source, ".o", *language, f"-mcpu={arch}", "-O2", "-c", *flags)


def hungry(vgpr: int = 100, agpr: int | None = None, sgpr: int = 20, head: str = "int f") -> str:
    """A function that adds 7, by way of these registers."""
    moves = [f"s_mov_b32 s{sgpr}, 7", f"v_mov_b32 v{vgpr}, s{sgpr}"]
    if agpr is not None:
        moves += [f"v_accvgpr_write_b32 a{agpr}, v{vgpr}", f"v_accvgpr_read_b32 v{vgpr}, a{agpr}"]
    clobbers = ", ".join(f'"{name}"' for name in [f"v{vgpr}", f"s{sgpr}"] + [f"a{agpr}"] * (agpr is not None))
    code = "\\n".join([*moves, f"v_mov_b32 %0, v{vgpr}"])
    body = f'int y; __asm volatile("{code}" : "=v"(y) :: {clobbers}); return x + y;'
    return f"__attribute__((noinline)) {head}(int x) {{ {body} }}"


def result(code_object: Path | CodeObject) -> int:
    values = np.array([30, 5], np.int32)
    (code_object if isinstance(code_object, CodeObject) else CodeObject(code_object)).run("k", 1, 1, [values])
    return int(values[0])


def test_llvm_s_guess_is_too_small(tmp_path: Path) -> None:
    callee = tmp_path / "f.o"
    run(LLVM / "llvm-objcopy", "--remove-section=.note", elf(hungry()), callee)
    run(LLVM / "ld.lld", "-shared", elf(KERNEL), callee, "-o", tmp_path / "lld.hsaco")
    with pytest.raises(Fault, match="allocates only"):
        result(tmp_path / "lld.hsaco")


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200"])
@pytest.mark.parametrize("caller, callee", [(elf, elf), (opencl, elf), (elf, opencl)])
def test_a_kernel_gets_its_callee_s_registers(tmp_path: Path, arch: str, caller, callee) -> None:
    out = link(tmp_path / "out.hsaco", caller(KERNEL, arch), callee(hungry(), arch))
    assert result(out) == 42
    assert metadata(out)["k"][".vgpr_count"] == 101


def test_any_mix_of_registers_along_a_chain(tmp_path: Path) -> None:
    chance = random.Random(5)
    for _ in range(4):
        (v1, v2), (a1, a2) = (chance.sample(range(42, 64), 2) for _ in range(2))
        sgpr = chance.randrange(60, 100)
        middle = hungry(v1, a1, head="static int h") + "int g(int); int f(int x) { return h(g(x)) - 7; }"
        out = link(tmp_path / "out.hsaco", elf(KERNEL), elf(middle), elf(hungry(v2, a2, sgpr, "int g")))
        assert result(out) == 42
        kernel = metadata(out)["k"]
        assert kernel[".agpr_count"] == max(a1, a2) + 1 and kernel[".sgpr_count"] >= sgpr + 7
    check_load(out)


@pytest.mark.parametrize("arch, flags", [("gfx908", []), ("gfx1100", ["-mwavefrontsize64"]), ("gfx1250", [])])
def test_the_descriptor_is_what_llvm_gives_within_one_module(tmp_path: Path, arch: str, flags: list[str]) -> None:
    def registers(code_object: Path) -> list[str]:
        listing = run(LLVM / "llvm-objdump", "-D", "--section=.rodata", code_object).stdout.splitlines()
        return [line for line in listing if "next_free" in line]

    callee = hungry(70, 90 if arch == "gfx908" else None, 80)
    apart = link(tmp_path / "apart.hsaco", elf(KERNEL, arch, *flags), elf(callee, arch, *flags))
    whole = link(tmp_path / "whole.hsaco", elf(KERNEL + callee, arch, *flags))
    assert registers(apart) == registers(whole) != []


@pytest.mark.parametrize("arch", ["gfx900", "gfx942", "gfx1030", "gfx1200"])
def test_real_library_code_is_measured_as_llvm_counts_it(tmp_path: Path, arch: str) -> None:
    source = """double __ocml_tgamma_f64(double); float __ocml_pow_f32(float, float);
    int f(int x) {
      float held[60], sum = 0;
      _Pragma("unroll") for (int i = 0; i < 60; ++i) held[i] = ((volatile global float *)(long)x)[i];
      float scale = __ocml_tgamma_f64(x) + __ocml_pow_f32(x, x);
      _Pragma("unroll") for (int i = 0; i < 60; ++i) sum = sum * scale + held[i];
      return sum;
    }"""
    assembly = link(tmp_path / "f.s", opencl(source, arch), "--export-symbol=f")
    counted = int(re.findall(r"\.set amdgpu.max_num_vgpr, (\d+)", assembly.read_text())[0])
    kernel = metadata(link(tmp_path / "out.hsaco", elf(KERNEL, arch), assembled(tmp_path, assembly.read_text(), arch)))[
        "k"
    ]
    agprs = kernel.get(".agpr_count", 0)
    # AGPRs start at the next multiple of 4.
    assert kernel[".vgpr_count"] - agprs == (-(-counted // 4) * 4 if agprs else counted) > 60


def test_a_function_that_nothing_refers_to_costs_nothing(tmp_path: Path) -> None:
    out = link(tmp_path / "out.hsaco", elf(KERNEL), elf(hungry(50) + hungry(120, head="int unused") + NO_KERNEL))
    assert metadata(out)["k"][".vgpr_count"] == 51
    assert metadata(out)["unrelated"][".vgpr_count"] < 8


@pytest.mark.parametrize("caller", [elf, opencl])
def test_a_pointer_may_come_from_another_object_s_kernel(tmp_path: Path, caller) -> None:
    head = "#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable\ntypedef int (*F)(int);"
    user = head + "extern global ulong slot; kernel void k(global int *p) { p[0] = ((F)slot)(p[0]) + p[1]; }"
    setter = head + hungry(head="static int f") + "global ulong slot; kernel void set(void) { slot = (ulong)f; }"
    code = CodeObject(link(tmp_path / "out.hsaco", caller(user, "gfx942"), elf(setter)))
    code.run("set", 1, 1, [])
    assert result(code) == 42
    assert "hostcall_buffer" in hidden_arguments(tmp_path / "out.hsaco")["k"]


@pytest.mark.parametrize("winner", [elf, opencl])
def test_a_weak_callee_is_replaced_by_a_hungrier_one_with_a_stack(tmp_path: Path, winner) -> None:
    weak = elf(KERNEL + "__attribute__((weak)) int f(int x) { return x; }")
    strong = hungry(head="static int h") + "int f(int x) { volatile int a[64]; a[x] = h(x); return a[x]; }"
    out = link(tmp_path / "out.hsaco", weak, winner(strong, "gfx942"))
    assert result(out) == 42 and metadata(out)["k"][".uses_dynamic_stack"]


def test_a_weak_reference_finds_bitcode(tmp_path: Path) -> None:
    source = "extern global int v __attribute__((weak)); kernel void k(global int *p) { *p = &v ? v : -1; }"
    assert result(link(tmp_path / "out.hsaco", elf(source), opencl("global int v = 42;", "gfx942"))) == 42


def test_objects_that_lld_has_joined(tmp_path: Path) -> None:
    run(LLVM / "ld.lld", "-r", elf(KERNEL), elf(hungry()), "-o", tmp_path / "joined.o")
    assert result(link(tmp_path / "out.hsaco", tmp_path / "joined.o")) == 42


def assembled(tmp_path: Path, text: str, arch: str = "gfx942") -> Path:
    out = tmp_path / "assembled.o"
    run(LLVM / "llvm-mc", "-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-filetype=obj", "-o", out, input=text)
    return out


def test_assembly_without_types_or_sizes(tmp_path: Path) -> None:
    text = ".globl f, g\nf: v_mov_b32 v1, 7\ng: v_mov_b32 v99, v1\nv_add_u32 v0, v0, v99\ns_setpc_b64 s[30:31]\n"
    assert result(link(tmp_path / "out.hsaco", elf(KERNEL), assembled(tmp_path, text))) == 42


def test_a_callee_that_cannot_be_read_is_refused(tmp_path: Path) -> None:
    message = link_error(tmp_path / "out.hsaco", elf(KERNEL), assembled(tmp_path, ".globl f\nf: .long -1, -1\n"))
    assert "may call f in" in message and "cannot be counted" in message


def test_a_callee_of_another_wave_size_is_refused(tmp_path: Path) -> None:
    callee = elf(hungry() + NO_KERNEL, "gfx1100", "-mwavefrontsize64")
    assert "another wave size" in link_error(tmp_path / "out.hsaco", elf(KERNEL, "gfx1100"), callee)


USES_LDS = """target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [64 x i32] poison
define hidden i32 @f(i32 %x) noinline {
  %at = getelementptr i32, ptr addrspace(3) @tile, i32 %x
  %old = atomicrmw xchg ptr addrspace(3) %at, i32 %x monotonic
  ret i32 %old
}
"""
OWN_KERNEL = "define amdgpu_kernel void @own() {\n  call i32 @f(i32 1)\n  ret void\n}\n"


@pytest.mark.parametrize("suffix, text", [(".o", OWN_KERNEL), (".ll", OWN_KERNEL), (".ll", "")])
def test_a_callee_with_lds_variables_is_refused(tmp_path: Path, suffix: str, text: str) -> None:
    callee = tmp_path / "f.ll"
    callee.write_text(USES_LDS + text)
    run(LLVM / "llc", "-mcpu=gfx942", "-filetype=obj", callee, "-o", callee.with_suffix(".o"))
    message = link_error(tmp_path / "out.hsaco", elf(KERNEL), callee.with_suffix(suffix))
    assert "LDS" in message and " f" in message


def test_a_callee_may_use_its_caller_s_lds(tmp_path: Path) -> None:
    caller = "void f(local int *); kernel void k(global int *p) { local int a; a = *p; f(&a); *p = a + p[1]; }"
    assert result(link(tmp_path / "out.hsaco", elf(caller), elf("void f(local int *a) { *a += 7; }"))) == 42


def test_a_callee_s_printf_gets_its_buffer(tmp_path: Path) -> None:
    callee = 'int f(int x) { return printf("%d", x); }'
    out = link(tmp_path / "out.hsaco", elf(KERNEL), elf(callee))
    assert "printf_buffer" in hidden_arguments(out)["k"]


def test_an_object_s_undefined_symbols_come_from_the_device_libraries(tmp_path: Path) -> None:
    source = "float __ocml_exp2_f32(float); kernel void k(global int *p) { *p = __ocml_exp2_f32(p[1]) + 10; }"
    assert result(link(tmp_path / "out.hsaco", elf(source))) == 42


def test_the_target_id_comes_from_the_objects(tmp_path: Path) -> None:
    out, objects = tmp_path / "out.hsaco", [elf(KERNEL, "gfx90a"), elf(hungry(), "gfx90a:xnack+")]
    for flags in [], ["-plugin-opt=mcpu=gfx90a"]:
        run(BUILD / "offload-ld", "-shared", *flags, *objects, "-o", out)
        assert CodeObject(out).target == "gfx90a:xnack+"
    assert "gfx90a:xnack+" in link_error(tmp_path / "no.hsaco", *objects, "--arch=gfx90a:xnack-")
    assert "compiled for gfx90a" in link_error(tmp_path / "no.hsaco", *objects, "--arch=gfx942")


def test_objects_of_code_object_version_4(tmp_path: Path) -> None:
    objects = [elf(source, "gfx942", "-mcode-object-version=4") for source in (KERNEL, hungry())]
    assert result(link(tmp_path / "out.hsaco", *objects)) == 42
