"""Asks AMD's own loader about code objects. It lives in one process of its own, which is slow to start.

That process must not import numpy, which can load a libstdc++ that is too old for ROCr.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from check_load import Loader, Rejected, read_metadata


def objection_to(code_object: Path, rocm: Path) -> str:
    """Why the loader refuses a code object, or nothing if it takes it or is not installed."""
    if not (rocm / "lib/libamd_comgr.so").exists():
        return ""
    process = _process(rocm)
    assert process.stdin and process.stdout
    print(code_object, file=process.stdin, flush=True)
    if answer := process.stdout.readline():
        return answer.strip()
    _process.cache_clear()
    return f"the loader ended with status {process.wait()}"


@cache
def _process(rocm: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", __name__, str(rocm)]
    tests = Path(__file__).parent.parent
    return subprocess.Popen(command, cwd=tests, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve(rocm: Path) -> None:
    ctypes.CDLL(str(rocm / "lib/libamd_comgr.so"))  # once for all forks
    loader = Loader(rocm)
    for line in sys.stdin:
        # Each code object is loaded in a fork, since one executable cannot define a name twice.
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            print(f"the loader ended with status {status}" if status else "", flush=True)
            continue
        try:
            data = Path(line.rstrip("\n")).read_bytes()
            _, kernels = read_metadata(rocm, data)
            loader.load(data)
            for kernel in kernels:
                loader.check_kernel(kernel)
        except Rejected as error:
            print(error, end="", flush=True)
        os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
