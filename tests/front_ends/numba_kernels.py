"""numba_kernels.py FOLDER: writes the modules that Numba would hand to libNVVM, as KERNEL.NUMBER.ll."""

# Kernels are in the front end's own language.
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import importlib
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# A .pth file does this where the package is installed in the usual way.
importlib.import_module("_numba_cuda_redirector")

from numba import cuda, types  # noqa: E402
from numba.cuda import codegen, dispatcher  # noqa: E402
from numba.cuda.cudadrv import nvvm  # noqa: E402

ALL = 0xFFFFFFFF
TABLE = np.array([2, 3, 5, 7], np.int32)


def warp(out):
    lane = cuda.laneid
    out[lane] = cuda.shfl_sync(ALL, lane, 5)
    out[32 + lane] = cuda.shfl_up_sync(ALL, lane, 1)
    out[64 + lane] = cuda.shfl_down_sync(ALL, np.float64(lane), 2)
    out[96 + lane] = cuda.shfl_xor_sync(ALL, lane, 3)
    out[128] = cuda.all_sync(ALL, lane < 31)
    out[129] = cuda.any_sync(ALL, lane == 31)
    out[130] = cuda.eq_sync(ALL, lane > 40)
    out[131] = cuda.ballot_sync(ALL, lane < 4)
    cuda.syncwarp()


def match(out):
    mask, is_same = cuda.match_all_sync(ALL, out[0])
    out[cuda.laneid] = mask + is_same + cuda.match_any_sync(ALL, cuda.laneid)


@cuda.jit(device=True)
def reversed_in_block(value):
    shared = cuda.shared.array(64, np.int32)
    shared[cuda.threadIdx.x] = value
    cuda.syncthreads()
    return shared[63 - cuda.threadIdx.x]


def block(out):
    i = cuda.grid(1)
    own = cuda.local.array(4, np.int32)
    for k in range(4):
        own[k] = cuda.const.array_like(TABLE)[k] * i
    out[i] = reversed_in_block(own[i % 4])
    out[64] = cuda.syncthreads_count(np.int32(i < 9))
    cuda.threadfence()
    cuda.atomic.add(out, 65, i)
    cuda.atomic.max(out, 66, i)
    if i == 3:
        print("thread", i)


def reals(out):
    i = cuda.grid(1)
    out[i] = math.sin(i) + math.sqrt(i) ** 1.5 + i % 2.5
    cuda.atomic.add(out, 32, 0.5)
    cuda.atomic.max(out, 33, i)


def instead_of_libnvvm(library, cc=None):
    """Gives the IR where Numba expects PTX."""
    return [nvvm.llvm_replace(module) for module in library.llvm_strs]


codegen.CUDACodeLibrary.get_asm_strs = instead_of_libnvvm
# Numba compiles a device function for the current device.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(8, 0))
INTS, REALS = types.int32[::1], types.float64[::1]
for name, kernel, array, options in [
    ("warp", warp, INTS, {}),
    ("match", match, INTS, {}),
    ("block", block, INTS, {}),
    ("lines", block, INTS, {"lineinfo": True}),
    ("reals", reals, REALS, {}),
    ("debug", reals, REALS, {"debug": True, "opt": False}),
]:
    modules, _ = cuda.compile_all(kernel, (array,), device=False, abi="numba", cc=(8, 0), output="ptx", **options)
    for number, module in enumerate(modules):
        Path(sys.argv[1], f"{name}.{number}.ll").write_text(module)
