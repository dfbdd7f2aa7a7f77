"""The device libraries in tests/libraries, linked for a matrix of GPUs and gated by `offload check`.

Each is a library.cpp that goes into an archive, a kernels.cpp that uses it, and an offload.toml that it must meet.
"""

import math
import os
import shutil
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
import pytest

import run_kernel
from support import (
    BUILD,
    CUDA,
    LLVM,
    LLVM_22,
    ROCM,
    ROOT,
    TESTS,
    cuda,
    hidden_arguments,
    hip,
    link,
    needs,
    offload,
    run,
)

LIBRARIES = TESTS / "libraries"
AMD = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
NVIDIA = ["sm_75", "sm_80", "sm_90"]
# What each is compiled for, once, and what it is then linked for.
BUILDS = {"amdgcnspirv": AMD, "gfx942": ["gfx942"], "sm_75": NVIDIA}
MATRIX = [
    (folder.name, arch)
    for folder in sorted(LIBRARIES.iterdir())
    for arch in BUILDS
    if (folder.name, arch) != ("runtime", "sm_75")
]


def inputs(library, arch, folder):
    compile_for, no_headers = (cuda, "-nocudainc") if arch.startswith("sm_") else (hip, "-nogpuinc")
    source = LIBRARIES / library / "library.cpp"
    flags = [] if "#include" in source.read_text() else [no_headers]
    run(LLVM / "llvm-ar", "rcs", folder / f"lib{library}.a", compile_for(source, arch, *flags))
    return [compile_for(source.with_name("kernels.cpp"), arch, no_headers), "-L", folder, f"-l{library}"]


def offenders(folder, image, settings):
    """What `check` holds against each target and kernel, as its JUnit report has it."""
    (folder / "strict.toml").write_text(settings)
    result = offload("check", image, "--config", folder / "strict.toml", "--junit", folder / "out.xml", status=None)
    failed = [case for case in xml.parse(folder / "out.xml").iter("testcase") if case.find("failure") is not None]
    assert result.returncode == bool(failed), result.stderr
    return {(case.get("classname").split()[1], case.get("name")) for case in failed}


def expected_users(library, target, service):
    is_amd = target.startswith("gfx")
    if library == "heap" and (service == "heap" or is_amd):
        return {"edit_push", "edit_pop"}
    if service == "heap" or not is_amd:
        return set()
    by_library = {"logging": {"debug_dump", "debug_verify"}, "runtime": {"notify"}}
    return {"idle"} if (library, target) == ("guarded", "gfx90a") else by_library.get(library, set())


@pytest.mark.parametrize(("library", "arch"), MATRIX)
def test_a_library_meets_its_own_policy_and_fails_a_stricter_one(tmp_path, library, arch):
    targets, words = BUILDS[arch], inputs(library, arch, tmp_path)
    if arch.startswith("sm_"):
        needs(CUDA / "bin/ptxas")
        # A cubin knows its registers, and PTX whether its stack is dynamic: a fatbin for one target has both.
        images = [link(tmp_path / f"{target}.fatbin", *words, "--arch", target) for target in targets]
    else:
        images = [link(tmp_path / "all.hipfb", *words, "--arch", ",".join(targets))]
    report = offload("check", *images, cwd=LIBRARIES / library).stdout
    assert report.count(" 0 violations") == len(images)

    for service in ["hostcall", "heap"]:
        found = set().union(*(offenders(tmp_path, it, f'check.forbid = ["{service}"]') for it in images))
        assert found == {(it, kernel) for it in targets for kernel in expected_users(library, it, service)}


@pytest.mark.parametrize(
    ("rule", "kernels"),
    [
        ("max-registers = 1", {"apply_gelu", "apply_mish"}),
        ("min-occupancy = 99", {"apply_gelu", "apply_mish"}),
        ('require = ["apply_*", "apply_relu"]', {"apply_relu"}),
        ('kernel = [{ name = "*_mish", max-registers = 1 }]', {"apply_mish"}),
        ('kernel = [{ name = "*", target = "gfx11*", max-registers = 1 }]', set()),
    ],
)
def test_budgets_and_requirements_name_their_offenders(tmp_path, rule, kernels):
    image = link(tmp_path / "math.hsaco", *inputs("math", "gfx942", tmp_path))
    assert {name.removeprefix("require ") for _, name in offenders(tmp_path, image, f"[check]\n{rule}")} == kernels


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_the_libraries_compute_the_right_values(tmp_path, target):
    def image(library):
        return link(tmp_path / f"{library}.hsaco", *inputs(library, "amdgcnspirv", tmp_path), "--arch", target)

    values = np.float32([-2, -0.5, 0, 1, 3])
    data = values.copy()
    run_kernel.run(image("math"), "apply_gelu", 1, 1, [data, np.int32(len(data))])
    np.testing.assert_allclose(data, [0.5 * x * (1 + math.erf(x / math.sqrt(2))) for x in values], rtol=1e-5)

    assert run_kernel.run(image("logging"), "debug_dump", 1, 1, [np.int32([7])]).output == "value 7\n"

    out, runtime = np.int32([0]), image("runtime")
    run_kernel.run(runtime, "measure", 1, 48, [out])
    assert out[0] == 48
    assert hidden_arguments(runtime) == {"notify": {"hostcall_buffer"}, "measure": set()}

    run_kernel.run(image("guarded"), "identify", 1, 1, [out])
    assert out[0] == {"gfx942": 9, "gfx1100": 11}[target]


def test_the_ci_example_passes_and_catches_a_stray_printf(tmp_path):
    needs(CUDA / "bin/ptxas")
    project = Path(shutil.copytree(ROOT / "examples/ci", tmp_path / "project"))
    tools = {"PATH": os.pathsep.join([str(BUILD), os.environ["PATH"]]), "CLANG": str(LLVM_22 / "clang")}
    environment = os.environ | tools | {"ROCM_PATH": str(ROCM), "CUDA_PATH": str(CUDA)}
    run(project / "check.sh", env=environment)
    tested = {case.get("classname").split()[1] for case in xml.parse(project / "build/checks.xml").iter("testcase")}
    assert tested == {"gfx90a", "gfx942", "gfx1100", "gfx1201", "sm_80", "sm_90"}

    source = project / "kernels.cpp"
    source.write_text(source.read_text().replace("y[i] += a * x[i];", 'printf("%d", i);'))
    assert "saxpy\n      uses hostcall" in run(project / "check.sh", env=environment, status=1).stdout
