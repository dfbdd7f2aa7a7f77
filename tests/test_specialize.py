"""Binding arguments, the block size and constant globals to values."""

from __future__ import annotations

import math
import random
import struct
from pathlib import Path

import numpy as np
import pytest

from jit_support import AMD, NVIDIA, assemble, heavy, load, module
from offload_jit import Argument, Binding, BlockSize, Error, ErrorKind, Global, Image, Session
from ptx_run import PtxModule
from run_kernel import CodeObject
from support import cuda, hip

SOURCE = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
struct Pair { char tag; double weight; };
__constant__ Pair pair = {1, 1.0};
__device__ int written;
extern "C" __global__ void echo(signed char a, long b, unsigned long c, float d, double e, bool f, double *out) {
  out[0] = a, out[1] = b, out[2] = c >> 40, out[3] = d, out[4] = e, out[5] = f, out[6] = pair.tag + pair.weight;
}
extern "C" __global__ void sides(int *out) { *out = (640 / blockDim.x + blockDim.y) * 10 + blockDim.z; }
extern "C" __global__ void other(int *out) { out[0] = blockDim.x; }
extern "C" __global__ void __launch_bounds__(64) bounded(Pair by_value) { written = by_value.tag; }
"""


def finalize(target: str, *bindings: Binding, arch: str | None = None) -> Image:
    source = cuda(SOURCE, target) if target == NVIDIA else hip(SOURCE, arch or target)
    return Session().link([source]).finalize(target, bindings=bindings)


def echo(image: Image) -> list[float]:
    out = np.zeros(7)
    ignored = [np.int8(1), np.int64(1), np.uint64(1 << 40), np.float32(1), np.float64(1), np.uint8(1)]
    load(image.data).run("echo", 1, 1, [*ignored, out])
    return list(out)


def layout(image: Image, kernel: str) -> list[object]:
    return [it for it in image.kernels[kernel]["arguments"] if not it["kind"].startswith("hidden")]


@pytest.mark.parametrize("arch", [AMD, "amdgcnspirv"])
def test_bound_values_are_used_and_the_others_still_arrive(arch: str) -> None:
    generator, plain = random.Random(arch), finalize(AMD, arch=arch)
    for _ in range(4):
        values = [generator.randrange(-128, 128), -generator.getrandbits(50), (1 << 63) + generator.getrandbits(63)]
        values += [np.float32(generator.random()), generator.choice([-np.inf, 1e300, 3]), False]
        chosen = generator.sample(range(6), 4)
        image = finalize(AMD, *(Argument("echo", index, values[index]) for index in chosen), arch=arch)
        values[2] >>= 40
        assert echo(image) == [values[index] if index in chosen else 1 for index in range(6)] + [2]
        assert layout(image, "echo") == layout(plain, "echo")


def test_a_constant_global_takes_bytes() -> None:
    image = finalize(AMD, Global("pair", struct.pack("bd", 3, 0.5)))
    assert echo(image)[6] == 3.5
    assert load(image.data).variable("pair", np.float64)[1] == 0.5


@pytest.mark.parametrize("arch", [AMD, "amdgcnspirv"])
def test_the_block_size_is_built_into_its_kernel_alone(arch: str) -> None:
    code, out = load(finalize(AMD, BlockSize("sides", 8, 4, 2), arch=arch).data), np.zeros(3, np.int32)
    bound = code.run("sides", 1, (8, 4, 2), [out]).instructions
    assert out[0] == 842 and code.kernels["sides"][".reqd_workgroup_size"] == [8, 4, 2]
    assert bound < load(finalize(AMD, arch=arch).data).run("sides", 1, (8, 4, 2), [out]).instructions
    code.run("other", 1, 100, [out])
    assert out[0] == 100


def test_nvidia() -> None:
    bindings = [Argument("echo", 4, 2.5), BlockSize("sides", 8, 4, 2), Global("pair", struct.pack("bd", 3, 0.5))]
    plain, image = finalize(NVIDIA), finalize(NVIDIA, *bindings)
    assemble(image.data)
    entries = {text.split("(")[0]: text for text in image.data.decode().split(".entry ")}
    assert all(str(np.float64(it).view(np.int64)) in entries["echo"] for it in (2.5, 3.5))
    assert "[echo_param_4]" not in entries["echo"] and layout(image, "echo") == layout(plain, "echo")
    assert ".reqntid 8, 4, 2" in entries["sides"] and "%ntid" not in entries["sides"] and "%ntid" in entries["other"]


@pytest.mark.parametrize("target", [AMD, NVIDIA])
def test_what_cannot_hold_is_refused(target: str) -> None:
    refusals = {
        "no such kernel": [Argument("ecco", 0, 1)],
        "it has 7 arguments": [Argument("echo", 7, 1)],
        "256 is not a value": [Argument("echo", 0, 256)],
        "1.5 is not a value": [Argument("echo", 1, 1.5)],
        "1e300 is not a value": [Argument("echo", 3, 1e300)],
        "1e-300 is not a value": [Argument("echo", 3, 1e-300)],
        "2 is not a value": [Argument("echo", 5, b"\2")],
        "8 bytes, not 2": [Argument("echo", 1, b"ab")],
        "a pointer": [Argument("echo", 6, 0)],
        "passed in memory": [Argument("bounded", 0, bytes(16))],
        "bound twice": [Argument("echo", 0, 1), Argument("echo", 0, 2)],
        "1 to 1024": [BlockSize("sides", 64, 64)],
        "1 to 64 work-items": [BlockSize("bounded", 128)],
        "a kernel may write it": [Global("written", 1)],
        "no such variable": [Global("pear", 1)],
    }
    for words, bindings in refusals.items():
        with pytest.raises(Error, match=words) as caught:
            finalize(target, *bindings)
        assert caught.value.kind == ErrorKind.OPTIONS


def test_a_static_of_the_same_name_is_left_alone() -> None:
    bound = "@n = addrspace(4) externally_initialized constant i32 1\n" + heavy("h", 1)
    bound += "define KERNEL void @f(i32 %x) {\nret void\n}"
    namesakes = (
        heavy("g", 2)
        + """
    @n = internal addrspace(4) constant i32 20
    define internal i32 @f(i32 %x) noinline { ret i32 %x }
    define KERNEL void @k(ptr addrspace(1) %p) {
      %n = load i32, ptr addrspace(4) @n
      %v = call i32 @f(i32 %n)
      store i32 %v, ptr addrspace(1) %p
      ret void
    }"""
    )
    program, out = Session().link([module(bound), module(namesakes)]), np.zeros(1, np.int32)
    load(program.finalize(AMD, bindings=[Argument("f", 0, 3), Global("n", 4)]).data).run("k", 1, 1, [out])
    assert out[0] == 20


UNION = """
struct Tagged { char tag; int value; };
union Bytes { Tagged tagged; unsigned char raw[8]; };
__attribute__((constant)) Bytes bound[2];
extern "C" __attribute__((global)) void copy(unsigned char *out, int one) {
  for (int i = 0; i < 8; i++) out[i] = bound[0].raw[i], out[8 + i] = bound[one].raw[i];
}
"""


@pytest.mark.parametrize(("target", "arch"), [(AMD, AMD), (AMD, "amdgcnspirv"), (NVIDIA, NVIDIA)])
def test_a_union_keeps_the_bytes_in_the_padding_of_its_type(target: str, arch: str, tmp_path: Path) -> None:
    source = cuda(UNION, arch) if target == NVIDIA else hip("#include <hip/hip_runtime.h>" + UNION, arch)
    image = Session().link([source]).finalize(target, bindings=[Global("bound", bytes(range(1, 17)))])
    (path := tmp_path / "image").write_bytes(image.data)
    out = np.zeros(16, np.uint8)
    (PtxModule if target == NVIDIA else CodeObject)(path).run("copy", 1, 1, [out, np.int32(1)])
    assert out.tolist() == list(range(1, 17))


@pytest.mark.parametrize(
    ("kind", "largest", "overflows", "smallest"),
    [
        ("half", 65519.0, 65520, 2.0**-24),
        ("bfloat", 3.39e38, 3.4e38, 2.0**-133),
        ("float", 3.4028235e38, 2.0**128, 1e-45),
    ],
)
def test_a_number_may_be_rounded_but_not_to_infinity_or_zero(
    kind: str, largest: float, overflows: float, smallest: float
) -> None:
    body = f"%y = fpext {kind} %x to double\nstore double %y, ptr addrspace(1) %p\nret void"
    program = Session().link([module(f"define KERNEL void @k(ptr addrspace(1) %p, {kind} %x) {{\n{body}\n}}")])
    for value in (largest, -smallest):
        out, ignored = np.zeros(1), np.float32(0) if kind == "float" else np.float16(0)
        load(program.finalize(AMD, bindings=[Argument("k", 1, value)]).data).run("k", 1, 1, [out, ignored])
        assert 0.5 < out[0] / value < 2
    for value in (overflows, -smallest / 4):
        with pytest.raises(Error, match="is not a value of its type"):
            program.finalize(AMD, bindings=[Argument("k", 1, value)])


COUNTING = module("""@count = addrspace(1) global i32 0
define KERNEL void @k(ptr addrspace(1) %p, float %x, i32 %n) {
  store float %x, ptr addrspace(1) %p
  %old = atomicrmw add ptr addrspace(1) @count, i32 %n monotonic
  ret void
}""")


def test_equal_bindings_give_the_image_that_holds_the_variables() -> None:
    program, bindings = Session().link([COUNTING]), [Argument("k", 1, math.nan), Argument("k", 2, 1)]
    first = program.finalize(AMD, bindings=bindings, options={"exports": ["a", "b"]})
    again = program.finalize(AMD, bindings=bindings[::-1], options={"exports": ["b", "a"]})
    assert again == first and not again.warnings


def test_negative_zero_does_not_get_the_image_of_zero() -> None:
    program = Session().link([COUNTING.replace(b"addrspace(1) @count", b"addrspace(1) %p")])
    program.warm(AMD, kernels=["k"], bindings=[Argument("k", 1, 0.0)]).wait()
    out = np.zeros(1, np.float32)
    image = program.finalize(AMD, kernels=["k"], bindings=[Argument("k", 1, -0.0)])
    load(image.data).run("k", 1, 1, [out, np.float32(1), np.int32(0)])
    assert np.signbit(out[0])

    holder = Session().link([COUNTING])
    zero, negative = (holder.finalize(AMD, bindings=[Argument("k", 1, value)]) for value in (0.0, -0.0))
    assert zero.data != negative.data
