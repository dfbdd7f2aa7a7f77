"""Runs our PTX, cubins and fatbin on an NVIDIA GPU. The images are built now, unless prepare.py put them here."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from driver import BLOCK, DriverError, Gpu

HERE = Path(__file__).parent
THREADS = 1 << 16


@pytest.fixture(scope="module")
def gpu() -> Gpu:
    try:
        return Gpu()
    except (OSError, DriverError) as error:
        pytest.skip(f"there is no NVIDIA GPU: {error}")


@pytest.fixture(scope="module")
def images(gpu: Gpu, tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not (HERE / "prepare.py").exists():
        assert (HERE / gpu.arch).is_dir(), f"run prepare.py for {gpu.arch}"
        return HERE / gpu.arch
    from prepare import prepare

    folder = tmp_path_factory.mktemp("gpu")
    prepare(folder, gpu.arch)
    return folder / gpu.arch


def floats(count: int) -> Any:
    return np.random.default_rng(count).uniform(0.5, 100, count).astype(np.float32)


@pytest.mark.parametrize("name", ["ours.ptx", "ours.cubin", "ours.fatbin", "many.ptx", "grouped.cubin"])
def test_results_equal_numpy(name: str, gpu: Gpu, images: Path) -> None:
    module = gpu.load((images / name).read_bytes())

    def result(kernel: str, dtype: Any, *arguments: Any) -> Any:
        out = np.zeros(THREADS, dtype)
        gpu.launch(module, kernel, THREADS, [out, *arguments])
        return out

    longer = floats(THREADS + 1)
    x, wide, whole = longer[:-1], longer[:-1].astype(np.float64), longer[:-1].astype(np.int32)
    np.testing.assert_array_equal(result("saxpy", np.float32, x, np.float32(2.5)), np.float32(2.5) * x)
    np.testing.assert_allclose(result("math", np.float64, x), np.sin(wide) + np.log(wide), rtol=0, atol=3e-7)
    sums = result("block_sums", np.int32, whole)
    np.testing.assert_array_equal(sums[: THREADS // BLOCK], whole.reshape(-1, BLOCK).sum(axis=1))
    gpu.launch(module, "count", THREADS, [])
    np.testing.assert_array_equal(result("read_count", np.int32), 5 + THREADS // 2 * 3)
    # Correctly rounded, and with denormals.
    for operands in (longer, longer * np.float32(1e-42)):
        np.testing.assert_array_equal(result("precise", np.float32, operands), np.sqrt(operands[:-1]) / operands[1:])
    if name.startswith("ours"):
        expected = np.where(np.arange(THREADS) % 2, -whole, 2 * whole)
        np.testing.assert_array_equal(result("indirect", np.int32, whole), expected)
    else:
        for factor in range(10, 40):
            expected = np.sin(wide) * factor + np.cos(wide)
            np.testing.assert_allclose(result(f"wave_{factor}", np.float32, x), expected, rtol=0, atol=2e-5)


def test_times_beside_the_peer(gpu: Gpu, images: Path, capsys: pytest.CaptureFixture[str]) -> None:
    """The times are only printed; the results must agree. The peer approximates `sqrtf`, so that is left out."""
    threads, modules = 1 << 24, [gpu.load((images / name).read_bytes()) for name in ("grouped.cubin", "peer.cubin")]
    x = floats(threads)
    launches = [
        ("saxpy", np.float32, [x, np.float32(2)]),
        ("math", np.float64, [x]),
        ("block_sums", np.int32, [x.astype(np.int32)]),
        ("wave_10", np.float32, [x]),
    ]
    for kernel, dtype, arguments in launches:
        outs = [np.zeros(threads, dtype) for _ in modules]
        rounds = [
            [gpu.launch(it, kernel, threads, [out, *arguments], 20) for it, out in zip(modules, outs, strict=True)]
            for _ in range(3)
        ]
        ours, peer = np.min(rounds, axis=0)
        with capsys.disabled():
            print(f"\n{gpu.arch} {kernel:12} ours {ours:.4f} ms, peer {peer:.4f} ms, ratio {ours / peer:.2f}", end="")
        np.testing.assert_allclose(outs[0], outs[1], rtol=1e-5, atol=1e-5)
