"""What the programs do to the files around their output."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from jit_support import AMD, NVIDIA, module, storing
from support import BUILD, LLVM, link, metadata, offload, run

LINKERS: dict[str, list[object]] = {
    "link": [BUILD / "offload", "link", f"--arch={AMD}"],
    "ld": [BUILD / "offload-ld", f"-plugin-opt=mcpu={AMD}"],
}
both_programs = pytest.mark.parametrize("linker", LINKERS.values(), ids=LINKERS)


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    run(LLVM / "llvm-as", "-o", "k.bc", input=module(storing("k", 1)).decode())


def between_two_lines(redirection: str, *command: object) -> bytes:
    """What is in a log that a script writes to before and after the command."""
    script = f'{{ echo before >&3; "$@"; echo after >&3; }} 3{redirection}log 1>&3 2>&3'
    run("bash", "-ec", script, "script", *command)
    log = Path("log").read_bytes()
    assert log.startswith(b"before\n") and log.endswith(b"after\n")
    return log.removeprefix(b"before\n").removesuffix(b"after\n")


@both_programs
@pytest.mark.parametrize("redirection", [">", ">>"])
@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/3", "/proc/self/fd/2", "link-to-stdout"])
def test_a_descriptor_is_written_where_it_stands(linker: list[object], redirection: str, name: str) -> None:
    Path("link-to-stdout").symlink_to("/dev/stdout")
    run(*linker, "k.bc", "-o", "plain")
    assert between_two_lines(redirection, *linker, "k.bc", "-o", name) == Path("plain").read_bytes()


def test_a_report_joins_the_log_on_standard_error() -> None:
    report = between_two_lines(">", *LINKERS["link"], "k.bc", "-o", "out", "--why-extract=/dev/stderr")
    assert report == b"reference\textracted\tsymbol\n"


def test_a_descriptor_of_another_process_is_appended_to() -> None:
    with open("log", "ab", buffering=0) as log:
        log.write(b"before\n")
        link(Path(f"/proc/{os.getpid()}/fd/{log.fileno()}"), "k.bc", "--arch", AMD)
    assert Path("log").read_bytes() == b"before\n" + link(Path("plain"), "k.bc", "--arch", AMD).read_bytes()


def test_reports_and_temporaries_stay_out_of_an_image_on_standard_output() -> None:
    Path("k.ll").write_bytes(module(storing("k", 1), NVIDIA))
    result = offload("link", "k.ll", "--arch", NVIDIA, "--list-calls", "--save-temps", "-o", "/dev/stdout")
    assert result.stdout == link(Path("k.ptx"), "k.ll", "--arch", NVIDIA).read_text()
    assert "no calls are left" in result.stderr and list(Path().glob("offload.sm_80.*"))


@both_programs
def test_links_lead_to_an_output_that_is_not_there_yet(linker: list[object]) -> None:
    Path("folder").mkdir()
    Path("first").symlink_to("folder/second")
    Path("folder/second").symlink_to("image")
    run(*linker, "k.bc", "-o", "first")
    assert Path("first").is_symlink() and Path("folder/second").is_symlink() and "k" in metadata(Path("folder/image"))
    Path("loop").symlink_to("loop")
    assert "cannot write loop" in run(*linker, "k.bc", "-o", "loop", status=1).stderr and Path("loop").is_symlink()


def test_a_pipe_stays_a_pipe() -> None:
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE) as reader:
        link(Path("pipe"), "k.bc", "--arch", AMD)
        assert reader.communicate()[0] == link(Path("plain"), "k.bc", "--arch", AMD).read_bytes()
    assert Path("pipe").is_fifo()


@both_programs
@pytest.mark.parametrize("name", ["k.bc", "member.bc", "exports.map", "outer", "inner", "offload.toml", "rocm/ocml.bc"])
def test_no_file_that_a_link_reads_is_replaced(linker: list[object], name: str) -> None:
    Path("rocm").mkdir()
    shutil.copy("k.bc", "rocm/ocml.bc")
    shutil.copy("k.bc", "member.bc")
    run(LLVM / "llvm-ar", "rcsT", "thin.a", "member.bc")
    texts = {"exports.map": "{ global: f; };", "outer": "@inner", "inner": "k.bc thin.a", "offload.toml": ""}
    for file, text in texts.items():
        Path(file).write_text(text)
    before, environment = Path(name).read_bytes(), os.environ | {"ROCM_PATH": "rocm"}
    result = run(*linker, "@outer", "--version-script=exports.map", "-o", name, status=None, env=environment)
    assert result.returncode != 0 and f"writing {name} would replace the input" in result.stderr
    assert Path(name).read_bytes() == before


@both_programs
def test_temporaries_replace_no_input(linker: list[object]) -> None:
    run(*linker, "k.bc", "--save-temps", "-o", "out")
    kept = next(Path().glob("out.*.optimized.ll"))
    kept.write_text(edited := kept.read_text() + "; edited\n")
    assert "would replace the input" in run(*linker, kept, "--save-temps", "-o", "out", status=None).stderr
    assert kept.read_text() == edited


@pytest.mark.parametrize("flag", ["--why-extract=./out", "--reproduce=out"])
def test_two_outputs_cannot_be_one_file(flag: str) -> None:
    assert "would replace the output" in run(*LINKERS["link"], "k.bc", "-o", "out", flag, status=2).stderr
    assert not Path("out").exists()


def test_a_report_does_not_replace_the_settings() -> None:
    Path("offload.toml").write_text(rules := "[check]\nmax-lds = 0\n")
    image = link(Path("out"), "k.bc", "--arch", AMD)
    assert "would replace the input" in offload("check", image, "--junit", "offload.toml", status=2).stderr
    assert Path("offload.toml").read_text() == rules
