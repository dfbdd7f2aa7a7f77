"""Programs of OpenMP target regions, and the stock link that they are timed against."""

from __future__ import annotations

import os
from pathlib import Path

from measure import SCRATCH, Job, Table, cold, duration, race, summary
from openmp_support import SOURCES, bitcode, image_in, resources, runtime, stock_link

ARCHES = ["gfx942", "sm_90"]
# Each is a function with one region. NUMBER makes the copies differ.
REGIONS = [
    """void stencilNUMBER(int n, float *x, float *y) {
    #pragma omp target teams distribute parallel for
      for (int i = 1; i < n; i++) y[i] += NUMBER * x[i] + x[i - 1];
    }""",
    """void transposeNUMBER(int n, float *x, float *y) {
    #pragma omp target teams distribute parallel for collapse(2)
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) y[i * n + j] = x[j * n + i] + NUMBER;
    }""",
    """double sumNUMBER(int n, double *x) {
      double sum = 0;
    #pragma omp target teams distribute parallel for reduction(+ : sum)
      for (int i = 0; i < n; i++) sum += x[i] * NUMBER;
      return sum;
    }""",
    """void rowsNUMBER(int n, float *m) {
    #pragma omp target teams distribute
      for (int i = 0; i < n; i++) {
        float first = m[i * n] + NUMBER;
    #pragma omp parallel for
        for (int j = 0; j < n; j++) m[i * n + j] *= first;
      }
    }""",
]


def program(regions: int) -> Path:
    source = SCRATCH / f"regions{regions}.c"
    functions = (REGIONS[number % len(REGIONS)].replace("NUMBER", str(number + 2)) for number in range(regions))
    source.write_text("\n".join(functions))
    return source


def openmp(runs: int) -> None:
    programs = {"4 regions": [program(4)], "each kind": SOURCES, "64 regions": [program(64)]}
    for arch in ARCHES:
        columns = "Offload", "Stock", "Speed-up", "Code size", "Largest growth", "More registers or LDS"
        table, ratios = Table(f"OpenMP, {arch}", "Input", *columns), []
        ours, stock = image_in(SCRATCH, arch, "ours"), image_in(SCRATCH, arch, "stock")
        for name, sources in programs.items():
            inputs = [*(bitcode(SCRATCH, source, arch) for source in sources), runtime(arch)]
            command = stock_link(stock, arch, *inputs)
            if arch.startswith("gfx"):
                command.append(f"--lto-partitions={len(os.sched_getaffinity(0))}")
            our_time, stock_time = race(runs, cold(arch, ours, *inputs), Job([command]))
            ratios.append(stock_time / our_time)
            times = duration(our_time), duration(stock_time), f"{ratios[-1]:.2f}x"
            table.row(name, *times, *compare(ours, stock, arch))
        table.row("all", "", "", summary(ratios), "", "", "")


def compare(ours: Path, stock: Path, arch: str) -> tuple[str, str, str]:
    limits = resources(stock, arch)
    pairs = [(kernel, limits[name]) for name, kernel in resources(ours, arch).items()]
    size = sum(kernel["code_size"] for kernel, _ in pairs) / sum(limit["code_size"] for _, limit in pairs)
    growth = max(kernel["code_size"] / limit["code_size"] for kernel, limit in pairs)
    worse = sum(kernel["registers"] > limit["registers"] or kernel["lds"] > limit["lds"] for kernel, limit in pairs)
    return f"{size - 1:+.1%}", f"{growth - 1:+.1%}", f"{worse} of {len(pairs)}"
