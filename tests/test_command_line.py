"""The `offload` program: its flags, reports, exit statuses and manners."""

import fcntl
import json
import os
import pty
import re
import shlex
import shutil
import struct
import subprocess
import termios
import time
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
import pytest

import damage
import run_kernel
from support import BUILD, CUDA, LLVM, ROCM, TESTS, cuda, hip, link, link_error, metadata, needs, offload, run

AMD = 'target triple = "amdgcn-amd-amdhsa"\n'
GENERIC = TESTS / "probes/saxpy.clang22.bc"
GFX942 = ["--arch", "gfx942"]
PROGRAM = BUILD / "offload"

MAIN = """declare i32 @answer()
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %v = call i32 @answer()
  store i32 %v, ptr addrspace(1) %out
  ret void
}"""
ANSWER = """@value = addrspace(1) global i32 42
define i32 @answer() noinline {
  %v = load volatile i32, ptr addrspace(1) @value
  ret i32 %v
}"""
EXTRA = "define amdgpu_kernel void @extra() { ret void }"
GROW = """declare float @__ocml_exp_f32(float)
define amdgpu_kernel void @grow(ptr addrspace(1) %p) {
  %x = load float, ptr addrspace(1) %p
  %y = call float @__ocml_exp_f32(float %x)
  store float %y, ptr addrspace(1) %p
  ret void
}"""

NEEDY = """#include <hip/hip_runtime.h>
__device__ __noinline__ void report(int v) { printf("%d", v); }
namespace io { __device__ void log(int v) { if (v) report(v); } }
__device__ int *grab(int n) { return (int *)malloc(n); }
__global__ void talks(int v) {
  io::log(v);
}
extern "C" __global__ void allocates(int **p) { *p = grab(4); }
extern "C" __global__ void folded() { io::log(0); }
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test runs in a folder with main.ll, which needs answer.ll, and extra.ll; libparts.a has the last two."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"main": MAIN, "answer": ANSWER, "extra": EXTRA, "grow": GROW}.items():
        Path(f"{name}.ll").write_text(AMD + text)
    run(LLVM / "llvm-ar", "rcS", "libparts.a", "answer.ll", "extra.ll")


def kernels(*arguments):
    return set(metadata(link(Path("out.hsaco"), *GFX942, *arguments)))


def inspected(path):
    return json.loads(offload("inspect", "--json", path).stdout)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("main.ll libparts.a", {"k"}),
        ("-L. -lparts main.ll", {"k"}),
        ("main.ll -L . -l:libparts.a -u extra", {"k", "extra"}),
        ("main.ll --whole-archive libparts.a --no-whole-archive", {"k", "extra"}),
        ("main.ll --start-lib answer.ll extra.ll --end-lib", {"k"}),
        ("--start-group main.ll libparts.a --end-group -O 2 -j 1", {"k"}),
        ("--kernel extra -- main.ll answer.ll extra.ll", {"extra"}),
    ],
)
def test_inputs_are_named_as_for_ld(words, expected):
    offload("link", "-o", "out.hsaco", *GFX942, *words.split())
    assert set(metadata(Path("out.hsaco"))) == expected


def test_a_response_file_may_hold_the_whole_command_as_windows_saves_it():
    shutil.copy("answer.ll", "an answer.ll")
    Path("words.rsp").write_bytes('\ufefflink --arch gfx942\r\nmain.ll "an answer.ll"\r\n-o out.hsaco\r\n'.encode())
    offload("@words.rsp")
    out = np.int32([0])
    run_kernel.run("out.hsaco", "k", 1, 1, [out])
    assert out[0] == 42


@pytest.mark.parametrize("flags", [["--export-symbol", "ans*"], ["--version-script=exports.map"]])
def test_device_functions_can_be_exported(flags):
    Path("exports.map").write_text("{ global: answer; local: *; };")
    for words, is_exported in [([], False), (flags, True)]:
        kernels("main.ll", "answer.ll", *words)
        assert ("answer" in run(LLVM / "llvm-nm", "-D", "out.hsaco").stdout) == is_exported


def test_a_relocatable_output_links_again():
    link(Path("part.o"), "-r", "main.ll", *GFX942)
    assert kernels("part.o", "answer.ll") == {"k"}


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("link -o out", "no input"),
        ("link main.ll", "--output"),
        ("link main.ll -o out --arch gfx9422", "did you mean `gfx942`"),
        ("link main.ll -o out -O4", "0, 1, 2, 3, s"),
        ("link main.ll -o out -j0", "--jobs"),
        ("link main.ll -o out --wave-size 48", "32, 64"),
        ("link main.ll -o out --code-object-version 4", "5, 6"),
        ("link main.ll -o out --ptx-version new", "like 8.8"),
        ("link main.ll -o out --reflect KEY", "`=`"),
        ("link main.ll -o out --reflect KEY=yes", "`yes`"),
        ("link main.ll -o out --spec-constant x=1", "`x`"),
        ("link main.ll -o out --fast-maths", "--fast-math"),
        ("link main.ll -o out --end-lib", "--start-lib"),
        ("link main.ll -o out --arch gfx942 --arch sm_90", "once for each vendor"),
        ("link main.ll -o out --arch gfx942 --arch amdgcnspirv", "no other target"),
        ("link main.ll -o out.ptx --arch gfx942", "is for NVIDIA GPUs"),
        ("link main.ll -o out.ll --arch gfx942,gfx1100", "holds one target"),
        ("link main.ll -o out --arch amdgcnspirv --emit cubin", "as a program"),
        (f"link '{GENERIC}' -o out", "give one with --arch"),
        (f"why saxpy heap '{GENERIC}'", "give one with --arch"),
        ("link main.ll -o out --config missing.toml", "missing.toml"),
        ("link main.ll -o out.program --kernel k", "when you finalize"),
        ("inspect --diff a", "two files"),
        ("inspect --disassemble", "no input"),
        ("link main.ll -o out --fp-contract=always", "off, on, fast"),
        ("check main.ll", "no offload.toml"),
        ("lnik", "link"),
    ],
)
def test_a_wrong_call_has_status_2(words, says):
    assert says in offload(*shlex.split(words), status=2).stderr
    assert not list(Path().glob("out*"))


def test_failed_work_has_status_1_and_keeps_the_old_output():
    Path("out").write_text("old")
    before = set(Path().iterdir())
    for words, says in [(["main.ll"], "answer"), (["absent.bc"], "absent.bc"), (["main.ll", "-lnone"], "-lnone")]:
        assert says in offload("link", *words, *GFX942, "-o", "out", status=1).stderr
    assert "nowhere/out" in offload("link", "extra.ll", *GFX942, "-o", "nowhere/out", status=1).stderr
    assert Path("out").read_text() == "old" and set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "flags", ["-o extra.ll", "-o ./alias", "-o libparts.a", "-o x --reproduce extra.ll", "-o x --why-extract=extra.ll"]
)
def test_no_input_is_written_over(flags):
    Path("alias").symlink_to("extra.ll")
    assert "would replace the input" in offload("link", "extra.ll", "-L.", "-lparts", *flags.split(), status=2).stderr
    assert Path("extra.ll").read_text() == AMD + EXTRA


def test_standard_output_takes_the_image_and_nothing_else():
    words = ["main.ll", "libparts.a", *GFX942, "--list-calls", "--why-extract", "--time"]
    result = subprocess.run([PROGRAM, "link", *words, "-o", "-"], capture_output=True, check=True)
    assert result.stdout == link(Path("out"), *words).read_bytes()
    assert b"noinline" in result.stderr and b"libparts.a(answer.ll)" in result.stderr


@pytest.mark.parametrize(
    ("words", "status"), [("targets", 0), ("completions bash", 0), ("link extra.ll --arch gfx942 -o -", 1)]
)
def test_a_closed_pipe_cuts_a_report_short_but_fails_an_image(words, status):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([PROGRAM, *words.split()], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr.count("\n")) == (status, status), result.stderr


def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run([PROGRAM, "targets"], stdout=full, stderr=subprocess.DEVNULL).returncode == 1


@pytest.mark.parametrize(
    ("flag", "sign"),
    [
        ("fast-math", "fdiv fast"),
        ("finite-only", "fdiv nnan ninf"),
        ("flush-denormals", "preservesign"),
        ("approx-sqrt", "afn float @llvm.sqrt"),
    ],
)
def test_the_last_of_a_numerics_flag_and_its_opposite_counts(flag, sign):
    body = "%r = call float @llvm.sqrt.f32(float %x)\n%q = fdiv float %r, %y\nstore float %q, ptr %p\nret void"
    Path("math.ll").write_text(f"{AMD}define amdgpu_kernel void @k(ptr %p, float %x, float %y) {{\n{body}\n}}")
    for words, is_on in [([], False), ([f"--no-{flag}", f"--{flag}"], True), ([f"--{flag}", f"--no-{flag}"], False)]:
        assert (sign in link(Path("out.ll"), "math.ll", *GFX942, "-O0", *words).read_text()) == is_on


def test_vendor_flags_reach_the_image():
    link(Path("a"), "extra.ll", "--arch", "gfx1100", "--wave-size", "64", "--code-object-version", "5")
    [image] = inspected("a")["images"]
    assert (image["version"], image["kernels"][0]["wave_size"]) == ("5", 64)
    source = cuda('extern "C" __attribute__((global)) void k(int *p) { *p = __nvvm_reflect("TILE"); }', "sm_80",
                  "-nocudainc", "-Xclang", "-disable-llvm-passes")  # fmt: skip
    text = link(Path("b.ptx"), source, "--ptx-version", "8.8", "--reflect", "TILE=4321").read_text()
    assert ".version 8.8" in text and "4321" in text


def test_debug_info_can_be_stripped():
    source = hip(damage.SOURCE, "gfx942", "-nogpuinc", "-g")
    assert b".debug_info" in link(Path("a"), source).read_bytes()
    assert b".debug_info" not in link(Path("a"), source, "--strip-debug").read_bytes()


def test_a_link_explains_itself():
    words = ["link", "main.ll", "libparts.a", *GFX942, "-o", "out"]
    cold = offload(*words, "--time").stderr
    assert re.search(r"ms  compile\n.*ms  total\nunits: \d+ compiled.*slowest:\n.* ms  k\n", cold, re.DOTALL), cold
    assert "none compiled" in offload(*words, "--time").stderr
    assert offload(*words, "--list-calls").stdout == "gfx942: k -> answer: the callee is noinline\n"
    offload(*words, "--why-extract=why.tsv", "--save-temps")
    assert Path("why.tsv").read_text() == "reference\textracted\tsymbol\nmain.ll\tlibparts.a(answer.ll)\tanswer\n"
    assert list(Path().glob("out.*"))


@pytest.mark.parametrize(
    "kind", ["image.hsaco", "images.hipfb", "amd.o", "host-image.o", "nvidia.ptx", "nvidia.fatbin"]
)
def test_inspect_finds_the_kernels_in_every_container(tmp_path, kind):
    if kind.startswith("nvidia"):
        needs(CUDA / "bin/ptxas")
    path = damage.sound_input(kind, tmp_path)
    images, table = inspected(path)["images"], offload("inspect", "-v", path).stdout
    assert len(images) == (2 if kind.endswith(("hipfb", "fatbin")) else 1)
    for image in images:
        assert image["target"] in table and image["kernels"]
        assert all(f"symbol: {kernel['name']}\n" in table for kernel in image["kernels"])


def test_inspect_agrees_with_the_metadata():
    image = link(Path("out"), hip(damage.SOURCE, "gfx942", "-nogpuinc"))
    ours = {it["name"]: (it["registers"], it["lds"]) for it in inspected(image)["images"][0]["kernels"]}
    assert ours == {name: (it[".vgpr_count"], it[".group_segment_fixed_size"]) for name, it in metadata(image).items()}


@pytest.mark.parametrize("arch", ["amdgcnspirv", "gfx942"])
def test_inspect_lists_the_kernels_of_a_program(arch):
    link(Path("saved.program"), hip(GENERIC.with_name("saxpy.hip"), arch), "--arch", arch)
    assert inspected("saved.program") == {
        "images": [],
        "programs": [{"target": arch, "kernels": [{"demangled": "saxpy", "name": "saxpy"}]}],
    }
    assert offload("inspect", "saved.program").stdout == f"{arch}: not finalized, 1 kernel\n  saxpy\n"
    offload("finalize", "saved.program", *GFX942, "-o", "out")
    assert set(metadata(Path("out"))) == {"saxpy"}


def test_inspect_shows_what_changed():
    link(Path("a"), "main.ll", "answer.ll", "grow.ll", *GFX942)
    link(Path("b"), "main.ll", "answer.ll", "extra.ll", *GFX942, "-O0")
    changes = json.loads(offload("inspect", "--diff", "--json", "a", "b").stdout)["kernels"]
    assert {it["name"]: it["status"] for it in changes} == {"extra": "added", "grow": "removed", "k": "changed"}
    assert "extra" in offload("inspect", "--diff", "a", "b").stdout


def why(kernel, need, source):
    [answer] = json.loads(offload("why", kernel, need, source, "--json").stdout)
    return answer["path"] and [(step["name"], (step["location"] or "").split(":")[-1]) for step in answer["path"]]


def test_why_gives_the_call_path_with_its_lines():
    source = hip(NEEDY, "gfx942", "-g", "-Xclang", "-disable-llvm-passes")
    to_report = [("_Z5talksi", "6"), ("_ZN2io3logEi", "3"), ("_Z6reporti", "2")]
    assert why("talks", "hostcall", source)[:3] == to_report
    assert why("talks(int)", "report", source) == [*to_report[:2], ("_Z6reporti", "")]
    assert why("allocates", "heap", source)[:2] == [("allocates", "8"), ("_Z4grabi", "4")]
    assert why("talks", "heap", source) is None and why("allocates", "report", source) is None
    assert why("folded", "hostcall", source) is None
    text = offload("why", "talks", "hostcall", source).stdout
    assert re.match(r"gfx942: talks needs hostcall:\n  talks\(int\) \(.*\) at .*:6\n  -> io::log\(int\) ", text), text
    assert "talsk" in offload("why", "talsk", "heap", source, status=1).stderr


def test_why_follows_malloc_on_nvidia():
    source = cuda(NEEDY.replace("#include <hip/hip_runtime.h>", "#include <stdio.h>"), "sm_80", "-gline-tables-only")
    assert why("allocates", "heap", source)[-1][0] == "malloc"
    assert why("talks", "heap", source) is None and why("talks", "hostcall", source) is None


def test_check_writes_a_suite_for_each_file():
    Path("offload.toml").write_text('[check]\nrequire = ["extra"]')
    link(Path("good <&>"), "extra.ll", *GFX942), link(Path("bad"), "grow.ll", *GFX942)
    assert offload("check", "good <&>").stdout == "good <&>: 1 kernel checked, 0 violations\n"
    assert "is required" in offload("check", "good <&>", "bad", "--junit", "out.xml", status=1).stdout
    suites = xml.parse("out.xml").iter("testsuite")
    assert {it.get("name"): it.get("failures") for it in suites} == {"good <&>": "0", "bad": "1"}
    assert "main.ll" in offload("check", "main.ll", status=1).stderr
    Path("offload.toml").write_text("level = 2")
    assert "no rules" in offload("check", "bad", status=2).stderr


def test_every_listed_target_is_taken():
    targets = json.loads(offload("targets", "--json").stdout)
    assert [line.split()[0] for line in offload("targets").stdout.splitlines()[1:]] == [it["target"] for it in targets]
    amd = [it["target"] for it in targets if it["vendor"] == "amd"]
    link(Path("all"), "extra.ll", "--arch", ",".join(amd), "-O0")
    assert sorted(image["target"] for image in inspected("all")["images"]) == sorted(amd)


def test_the_cache_can_be_counted_moved_and_emptied():
    def entries(*flags):
        return json.loads(offload("cache", "stats", "--json", *flags).stdout)["entries"]

    kernels("extra.ll", "--no-cache"), kernels("extra.ll", "--cache-dir", "mine")
    assert entries() == 0 and entries("--cache-dir", "mine") > 0
    Path("mine/notes.txt").write_text("not the cache's")
    offload("cache", "clear", "--cache-dir", "mine")
    assert entries("--cache-dir", "mine") == 0 and Path("mine/notes.txt").exists()


def test_bash_completes_flags():
    Path("completions").write_text(offload("completions", "bash").stdout)
    script = 'source ./completions; COMP_WORDS=(offload link --wh); COMP_CWORD=2; _offload offload --wh link; echo "${COMPREPLY[@]}"'  # noqa: E501
    assert set(run("bash", "-c", script).stdout.split()) == {"--why-extract", "--whole-archive"}


def test_a_reproducer_gives_the_same_bytes_without_the_originals(tmp_path):
    home, rocm = tmp_path / "it's $here", tmp_path / "rocm"
    shutil.copytree(ROCM / "amdgcn/bitcode", rocm)
    for folder in ["build", "lib", "other"]:
        (home / folder).mkdir(parents=True)
    for name in ["main.ll", "answer.ll", "extra.ll", "grow.ll"]:
        shutil.move(name, home)
    run(LLVM / "llvm-ar", "rcST", home / "lib/libthin.a", home / "answer.ll")
    run(LLVM / "llvm-ar", "rcS", home / "other/libextra.a", home / "extra.ll")
    (home / "exports.map").write_text("{ answer; };")
    (home / "offload.toml").write_text(f'targets = ["gfx1100"]\nwave-size = 64\nlibrary-paths = ["{home}/other"]')
    (home / "build/words").write_text(f'../main.ll "{home}/grow.ll" "-L{home}/lib" -lthin --whole-archive -lextra')
    flags = ["@words", f"--version-script={home}/exports.map", "--rocm-path", rocm, "--fast-math"]
    original = link(home / "a.hsaco", *flags, "--reproduce", tmp_path / "case.tar", cwd=home / "build").read_bytes()

    shutil.rmtree(home), shutil.rmtree(rocm)
    run("tar", "xf", "case.tar")
    run("case/replay.sh", env={"PATH": os.environ["PATH"], "OFFLOAD": str(PROGRAM)})
    assert Path("case/output.hsaco").read_bytes() == original
    assert set(metadata(Path("case/output.hsaco"))) == {"k", "grow", "extra"} and not home.exists()


def test_a_link_that_fails_can_be_reproduced():
    message = link_error(Path("out"), "main.ll", *GFX942, "--reproduce=case.tar")
    run("tar", "xf", "case.tar")
    assert run("case/replay.sh", env=os.environ | {"OFFLOAD": str(PROGRAM)}, status=1).stderr == message


def stalled_link(*flags, **options):
    """A link for NVIDIA that waits in ptxas, with its pool started, until the file `go` exists."""
    real = needs(CUDA / "bin/ptxas")
    Path("cuda/bin").mkdir(parents=True)
    wait = "case $* in *--version*|*--help*) ;; *) touch waiting; until [ -e go ]; do sleep 0.02; done; esac"
    Path("cuda/bin/ptxas").write_text(f'#!/bin/sh\n(cd "{Path.cwd()}"; {wait})\nexec "{real}" "$@"')
    Path("cuda/bin/ptxas").chmod(0o755)
    source = cuda(damage.SOURCE, "sm_90", "-nocudainc")
    process = subprocess.Popen([PROGRAM, "link", source, "-o", "a.cubin", "--cuda-path", "cuda", *flags], **options)
    wait_until(lambda: Path("waiting").exists() or process.poll() is not None)
    return process


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("style", ["fifo", "descriptors"])
def test_threads_beyond_the_first_wait_for_a_jobservers_tokens(style):
    os.mkfifo("tokens")
    pipe = os.open("tokens", os.O_RDWR)
    auth = f"fifo:{Path.cwd()}/tokens" if style == "fifo" else f"{pipe},{pipe}"
    process = stalled_link("-j4", env=os.environ | {"MAKEFLAGS": f"-j9 --jobserver-auth={auth}"}, pass_fds=[pipe])

    def workers():
        names = [it.read_text() for it in Path(f"/proc/{process.pid}/task").glob("*/comm")]
        return sum(name.startswith("offload-") for name in names)

    try:
        assert workers() == 1
        os.write(pipe, b"ab")
        wait_until(lambda: workers() == 3)
    finally:
        Path("go").touch()
    assert process.wait() == 0
    os.set_blocking(pipe, False)
    assert sorted(os.read(pipe, 9)) == sorted(b"ab")
    os.close(pipe)


def test_a_jobserver_that_is_gone_is_ignored():
    link(Path("out"), "extra.ll", *GFX942, env=os.environ | {"MAKEFLAGS": "-j4 --jobserver-auth=77,78"})
    assert set(metadata(Path("out"))) == {"extra"}


def test_a_terminal_shows_a_bar_for_a_long_link_and_then_clears_it():
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    os.set_blocking(screen, False)
    process, shown = stalled_link(stderr=terminal, env=os.environ | {"TERM": "xterm"}), bytearray()
    with open(screen, "rb", buffering=0) as reader:
        try:
            wait_until(lambda: shown.extend(reader.read() or b"") or b" units" in shown)
        finally:
            Path("go").touch()
        assert process.wait() == 0
        shown.extend(reader.read() or b"")
    os.close(terminal)
    assert shown.endswith(b"\x1b[2K")
