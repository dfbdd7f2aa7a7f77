"""bench.py INPUT ARCH MODE COUNT: bench.rs, through the Python package."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import offload_jit

if len(sys.argv) != 5:
    sys.exit("usage: bench.py INPUT ARCH MODE COUNT")
data, arch, mode, count = Path(sys.argv[1]).read_bytes(), sys.argv[2], sys.argv[3], int(sys.argv[4])
session = offload_jit.Session(cache=mode == "hit")
kernels = [mode.removeprefix("kernel:")] if mode.startswith("kernel:") else None


def call() -> float:
    start = time.perf_counter()
    _ = session.link([("input", data)]).finalize(arch, kernels=kernels).data
    return time.perf_counter() - start


def repeat(calls: int) -> None:
    for _ in range(calls):
        call()


def throughput(threads: int, calls: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as callers:
        list(callers.map(repeat, [calls] * threads))
    return threads * calls / (time.perf_counter() - start)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


first = call()
if mode == "threads":
    throughput(2, 3)
    one, two = throughput(1, count), throughput(2, count)
    figures = {"calls_per_second_1": one, "calls_per_second_2": two, "speedup": two / one}
elif mode == "memory":
    repeat(count // 10)
    early = resident_bytes()
    repeat(count - count // 10)
    figures = {"rss_bytes_early": early, "rss_bytes_end": resident_bytes()}
elif kernels or mode in ("cold", "hit"):
    times = sorted(call() for _ in range(count))
    figures = {"median_seconds": times[count // 2], "min_seconds": times[0], "first_seconds": first}
else:
    sys.exit(f"there is no mode {mode}")
print(json.dumps({"count": count, **figures}))
