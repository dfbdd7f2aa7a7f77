"""load.py INPUT: finalizes saxpy for the GPU of this machine, and runs it with HIP or the CUDA driver.

INPUT is kernels.hip as bitcode for that vendor. The two interfaces differ in little but their names.
"""

import ctypes
import re
import sys
from ctypes import addressof, byref, c_float, c_int, c_size_t, c_void_p

import offload_jit

NAMES = {
    "load": ("hipModuleLoadData", "cuModuleLoadData"),
    "find": ("hipModuleGetFunction", "cuModuleGetFunction"),
    "allocate": ("hipMalloc", "cuMemAlloc_v2"),
    "upload": ("hipMemcpyHtoD", "cuMemcpyHtoD_v2"),
    "download": ("hipMemcpyDtoH", "cuMemcpyDtoH_v2"),
    "launch": ("hipModuleLaunchKernel", "cuLaunchKernel"),
}


def open_hip() -> tuple[ctypes.CDLL, str] | None:
    hip, properties = ctypes.CDLL("libamdhip64.so"), ctypes.create_string_buffer(1 << 16)
    if hip.hipInit(0) or hip.hipGetDeviceProperties(properties, 0):
        return None
    # gcnArchName is at different places in different releases.
    name = re.search(rb"gfx[0-9a-f]+(:[a-z]+[+-])*", properties.raw[256:])
    return (hip, name[0].decode()) if name else None


def open_cuda() -> tuple[ctypes.CDLL, str] | None:
    cuda, device, context, major, minor = ctypes.CDLL("libcuda.so.1"), c_int(), c_void_p(), c_int(), c_int()
    failed = (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(byref(device), 0)
        or cuda.cuDeviceComputeCapability(byref(major), byref(minor), device)
        or cuda.cuDevicePrimaryCtxRetain(byref(context), device)
        or cuda.cuCtxSetCurrent(context)
    )
    return None if failed else (cuda, f"sm_{major.value}{minor.value}")


def run_saxpy(source: str, driver: ctypes.CDLL, target: str) -> None:
    def call(step: str, *arguments: object) -> None:
        name = NAMES[step][target.startswith("sm_")]
        if status := driver[name](*arguments):
            sys.exit(f"error: {name} gave {status}")

    image = offload_jit.link([source]).finalize(target, kernels=["saxpy"])
    module, kernel, x, y = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    call("load", byref(module), image.data)
    call("find", byref(kernel), module, b"saxpy")

    values = (c_float * 64)(*range(64))
    size = c_size_t(ctypes.sizeof(values))
    for array in (x, y):
        call("allocate", byref(array), size)
        call("upload", array, values, size)
    count, factor = c_int(64), c_float(2)
    arguments = (c_void_p * 4)(addressof(count), addressof(factor), addressof(x), addressof(y))
    call("launch", kernel, 1, 1, 1, 64, 1, 1, 0, None, arguments, None)
    call("download", values, y, size)
    if list(values) != [3 * index for index in range(64)]:
        sys.exit(f"error: saxpy gave {list(values)}")
    print(f"saxpy ran on {target}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: load.py INPUT")
    for open_driver in (open_hip, open_cuda):
        try:
            found = open_driver()
        except OSError:
            continue
        if found:
            return run_saxpy(sys.argv[1], *found)
    print("there is no GPU here, so nothing was run")


main()
