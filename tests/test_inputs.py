"""The kinds of input and ld's flags for them, through both programs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject
from support import BUILD, LLVM, ROCM, compiled, run

HEAD = 'target triple = "amdgcn-amd-amdhsa"\n'
MAIN = """declare i32 @f()
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %value = call i32 @f()
  store i32 %value, ptr addrspace(1) %out
  ret void
}
"""


def returns(name: str, value: int | str) -> str:
    """A function that returns a number, or what another function does."""
    if isinstance(value, int):
        return f"define i32 @{name}() {{ ret i32 {value} }}\n"
    return f"declare i32 @{value}()\ndefine i32 @{name}() {{\n  %v = call i32 @{value}()\n  ret i32 %v\n}}\n"


def bitcode(name: str, text: str) -> str:
    run(LLVM / "llvm-as", "-o", name, input=HEAD + text)
    return name


def archive(name: str, *members: object, flags: tuple[str, ...] = ()) -> str:
    run(LLVM / "llvm-ar", *flags, "rcs", name, *members)
    return name


@dataclass
class Linker:
    start: Callable[[str], list[object]]

    def __call__(self, *arguments: object, arch: str = "gfx942") -> CodeObject:
        run(*self.start(arch), "-o", "out.hsaco", *arguments)
        return CodeObject("out.hsaco")

    def value(self, *arguments: object, arch: str = "gfx942") -> int:
        out = np.zeros(1, np.int32)
        self(*arguments, arch=arch).run("k", 1, 1, [out])
        return int(out[0])

    def exports(self, *arguments: object) -> set[str]:
        self(*arguments)
        return set(run(LLVM / "llvm-nm", "-Dj", "out.hsaco").stdout.split()) - {"k", "k.kd"}

    def error(self, *arguments: object, arch: str = "gfx942") -> str:
        result = run(*self.start(arch), "-o", "failed.hsaco", *arguments, status=None)
        assert result.returncode in (1, 2) and not Path("failed.hsaco").exists()
        return result.stderr


LINKERS = {
    "link": Linker(lambda arch: [BUILD / "offload", "link", f"--arch={arch}"]),
    "ld": Linker(lambda arch: [BUILD / "offload-ld", "-shared", "--no-undefined", f"-plugin-opt=mcpu={arch}"]),
}


@pytest.fixture(params=LINKERS)
def linker(request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Linker:
    monkeypatch.chdir(tmp_path)
    bitcode("main.bc", MAIN)
    bitcode("f.bc", returns("f", "g"))
    bitcode("g.bc", returns("g", 42))
    bitcode("extra.bc", "define amdgpu_kernel void @extra() { ret void }\n")
    return LINKERS[request.param]


@pytest.mark.parametrize("flag", ["--format=gnu", "--format=bsd", "--format=darwin", "--thin"])
def test_an_archive_s_members_are_pulled_on_need(linker: Linker, flag: str) -> None:
    Path("my libs").mkdir()
    Path("LICENSE").write_text("Not code.\n")
    long = bitcode("a member with a long name.bc", returns("g", 42))
    archive("my libs/libm.a", long, "LICENSE", "extra.bc", "f.bc", flags=(flag,))
    assert linker.value("-lm", "main.bc", "-L", "my libs") == 42
    assert set(CodeObject("out.hsaco").kernels) == {"k"}
    assert set(linker("main.bc", "--whole-archive", "my libs/libm.a").kernels) == {"k", "extra"}


def test_positional_flags(linker: Linker) -> None:
    one, two, extra = archive("one.a", "f.bc"), archive("two.a", "g.bc"), archive("extra.a", "extra.bc")
    assert linker.value("--start-group", two, one, "--end-group", "main.bc") == 42
    assert linker.value("main.bc", "-L.", "-l:one.a", archive("first.a", bitcode("7.bc", returns("g", 7))), two) == 7
    for flags, kernels in [
        (["--start-lib", "extra.bc", "--end-lib"], {"k"}),
        (["--start-lib", "--end-lib", "extra.bc"], {"k", "extra"}),
        (["--whole-archive", "--no-whole-archive", extra], {"k"}),
        (["--push-state", "--whole-archive", "--pop-state", extra], {"k"}),
        ([extra, "-u", "extra"], {"k", "extra"}),
        ([extra, "--export-symbol", "extra"], {"k", "extra"}),
    ]:
        assert set(linker("main.bc", one, two, *flags).kernels) == kernels, flags
    assert "libnone.a is not in ." in linker.error("main.bc", "-L.", "-lnone")
    assert "no --start-lib" in linker.error("main.bc", "--end-lib")


def test_exports(linker: Linker) -> None:
    inputs = ["main.bc", "f.bc", "g.bc", bitcode("n.bc", returns("_ZN1n1hEv", 1))]
    assert linker.exports(*inputs) == set()
    assert linker.exports(*inputs, "--export-symbol=g") == {"g"}
    Path("map").write_bytes(b'\xef\xbb\xbfV1 {\r\n global: f*;\r\n extern "C++" { n::*; };\r\n local: *;\r\n};\r\n')
    assert linker.exports(*inputs, "--version-script", "map") == {"f", "_ZN1n1hEv"}
    Path("map").write_text("{\n f g; };")
    assert "map:2: expected ';'" in linker.error(*inputs, "--version-script=map")


def test_a_relocatable_link_can_be_linked_again(linker: Linker) -> None:
    run(*linker.start("gfx942"), "-r", "main.bc", "f.bc", "-o", "part.o")
    assert linker.value("part.o", "g.bc") == 42


def test_response_files(linker: Linker) -> None:
    Path("g.bc").rename("it's g.bc")
    Path("outer").write_bytes(b'\xef\xbb\xbfmain.bc\r\n"@in ner"\r\n')
    Path("in ner").write_text("'f.bc' it\\'s\\ g.bc")
    assert linker.value("@outer") == 42
    Path("wide").write_text("main.bc", encoding="utf-16")
    assert "wide: this is not UTF-8" in linker.error("@wide")
    Path("loop").write_text("@loop @loop")
    assert "nested more than 16 deep" in linker.error("@loop")
    assert "missing: No such file" in linker.error("@missing")


@pytest.mark.parametrize("compress", [[], ["--compress"]])
def test_the_best_entry_of_a_bundle(linker: Linker, compress: list[str]) -> None:
    ids = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx11-generic"]
    inputs = [f"--input={bitcode(f'{number}.bc', returns('f', number))}" for number in range(len(ids))]
    targets = ",".join(f"hip-amdgcn-amd-amdhsa--{id}" for id in ids)
    run(LLVM / "clang-offload-bundler", "--type=bc", f"--targets={targets}", *inputs, "--output=f.hipfb", *compress)
    for number, arch in enumerate(["gfx90a:xnack+", "gfx90a:xnack-", "gfx942:sramecc+", "gfx1100"]):
        assert linker.value("main.bc", "f.hipfb", arch=arch) == number
    message = linker.error("main.bc", "f.hipfb", arch="gfx1030")
    assert "f.hipfb: no entry for gfx1030" in message and all(id in message for id in ids)


HIP = """extern "C" __attribute__((device)) int f() {
#ifdef __gfx942__
  return 942;
#else
  return 1100;
#endif
}"""


def host_object(*flags: str) -> Path:
    archs = ["--offload-arch=gfx942", "--offload-arch=gfx1100"]
    return compiled(
        HIP, ".o", "-x", "hip", f"--rocm-path={ROCM}", "-nogpuinc", "-nogpulib", *archs, "-O2", "-c", *flags
    )


@pytest.mark.parametrize("driver", ["--no-offload-new-driver", "--offload-new-driver"])
@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_host_objects_and_archives_of_them(linker: Linker, driver: str, lto: str) -> None:
    fat, plain = host_object("-fgpu-rdc", driver, lto), compiled("int h;", ".o", "-c", lto)
    assert linker.value("main.bc", fat) == 942
    run(LLVM / "llvm-ar", "qc", "lib.a", plain, fat)
    assert linker.value("main.bc", "lib.a", arch="gfx1100") == 1100
    assert "no entry for gfx90a" in linker.error("main.bc", fat, arch="gfx90a")


def test_an_undefined_symbol_lists_what_was_passed_over(linker: Linker) -> None:
    other = bitcode("other.bc", 'define i32 @f() "target-cpu"="gfx1030" { ret i32 1 }')
    message = linker.error("main.bc", archive("lib.a", host_object("-fgpu-rdc"), other), arch="gfx90a")
    assert "undefined symbol: f" in message and "lib.a(other.bc) was compiled for gfx1030" in message
    assert "lib.a(source.o): no entry for gfx90a" in message and "gfx1100" in message


def test_a_finished_code_object_matters_only_if_it_must_be_linked(linker: Linker) -> None:
    source = "__attribute__((device)) int v = 1;"
    flags = ["-x", "hip", f"--rocm-path={ROCM}", "-nogpuinc", "-nogpulib", "--offload-arch=gfx942", "-c"]
    finished = compiled(source, ".o", *flags)
    assert linker.value("main.bc", archive("lib.a", finished, "f.bc", "g.bc")) == 42
    assert "-fgpu-rdc" in linker.error("main.bc", "f.bc", "g.bc", finished)


def test_an_archive_of_objects(linker: Linker) -> None:
    for name in "f", "g", "extra":
        run(LLVM / "llc", "-mcpu=gfx942", "-filetype=obj", f"{name}.bc", "-o", f"{name}.o")
    assert linker.value("main.bc", archive("lib.a", "extra.o", "f.o", "g.bc")) == 42
    assert set(CodeObject("out.hsaco").kernels) == {"k"}


def test_nothing_to_link_is_an_error(linker: Linker) -> None:
    plain = compiled("int h;", ".o", "-c")
    assert f"no device code in {plain}" in linker.error(plain)
    assert linker.value(plain, "main.bc", "f.bc", "g.bc") == 42
    assert "--whole-archive" in linker.error(archive("lib.a", "extra.bc"))
    Path("empty.bc").touch()
    assert "empty.bc: the file is empty" in linker.error("empty.bc")


@pytest.mark.parametrize("end", [b"\r", b"\r\n"])
def test_any_line_end_closes_a_comment_and_a_word(linker: Linker, end: bytes) -> None:
    Path("map").write_bytes(end.join([b"# caf\xe9", b"{ global: f; };", b""]))
    Path("words").write_bytes(end.join([b"main.bc", b"f.bc", b"g.bc", b"--version-script", b"map"]))
    assert linker.exports("@words") == {"f"}
    Path("map").write_bytes(end.join([b"{", b"f g; };"]))
    assert "map:2: expected ';'" in linker.error("@words")


def test_paths_need_not_be_utf_8(linker: Linker, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = Path(os.fsdecode(b"caf\xe9 [1]"))
    libraries = folder / "lib/clang/22/amdgcn/bitcode"
    libraries.mkdir(parents=True)
    bitcode(str(libraries / "ocml.bc"), returns("__ocml_answer", 42))
    monkeypatch.setenv("ROCM_PATH", str(folder))
    archive("thin.a", bitcode(str(folder / "f.bc"), returns("f", "__ocml_answer")), flags=("--thin",))
    Path("words").write_bytes(b"'%s'" % os.fsencode(shutil.copy("main.bc", folder)))
    assert linker.value("@words", "thin.a") == 42
