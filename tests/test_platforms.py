"""What `tenrace compile` writes for Windows, macOS and Android links there. The Windows programs run, under Wine."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CLANG, LLD = (shutil.which(name) or shutil.which(f"{name}-19") for name in ("clang", "lld"))
CALLER = """
#include "iris.h"
static char scratch[IRIS_SCRATCH_BYTES];
int main(void) {
    static const float flowers[] = {5.9f, 3.0f, 4.2f, 1.5f};
    float setosa, versicolor, virginica;
    return iris_run(flowers, &setosa, &versicolor, &virginica, scratch) ? 1 : (int)(100 * versicolor);
}
"""
# Windows expects these registers to outlast a call.
KEEPER = """
#include "iris.h"
static char scratch[IRIS_SCRATCH_BYTES];
int main(void) {
    static float flowers[4 * 32], setosa[32], versicolor[32], virginica[32];
    register double kept6 __asm__("xmm6") = 6, kept15 __asm__("xmm15") = 15;
    register long long rdi __asm__("rdi") = 7, rsi __asm__("rsi") = 8;
    __asm__ volatile("" : "+x"(kept6), "+x"(kept15), "+r"(rdi), "+r"(rsi));
    int code = iris_run(flowers, setosa, versicolor, virginica, scratch);
    __asm__ volatile("" : "+x"(kept6), "+x"(kept15), "+r"(rdi), "+r"(rsi));
    return code + (int)(kept6 + kept15 + rdi + rsi);
}
"""


@pytest.fixture
def run(tmp_path):
    return lambda *command, check=True: subprocess.run(command, cwd=tmp_path, check=check, timeout=300).returncode


@pytest.fixture
def compiled(tenrace, iris, tmp_path, run):
    def write(target, output, source=CALLER, rows=1):
        run(Path(tenrace).resolve(), "compile", iris, f"--shape=flowers={rows}x4", "--target", target, "-o", output)
        (tmp_path / "main.c").write_text(source)

    return write


@pytest.mark.parametrize(("source", "rows", "status"), [(CALLER, 1, 78), (KEEPER, 32, 36)], ids=["answer", "registers"])
@pytest.mark.parametrize("output", ["iris.o", "libiris.a"])
def test_mingw_links_a_program_that_answers(compiled, run, output, source, rows, status):
    compiled("x86_64-w64-mingw32", output, source, rows)
    run("x86_64-w64-mingw32-gcc", "-O2", "-Wall", "-Werror", "main.c", output, "-o", "main.exe")
    assert run(ROOT / "tools/wine", "main.exe", check=False) == status


@pytest.mark.parametrize("output", ["iris.obj", "iris.lib"])
def test_the_linker_for_msvc_makes_a_program_that_answers(compiled, run, output):
    # No C library is linked, and that is where this symbol would be.
    compiled("x86_64-pc-windows-msvc", output, CALLER + "int _fltused;")
    run(CLANG, "--target=x86_64-pc-windows-msvc", "-ffreestanding", "-O2", "-c", "main.c", "-o", "main.obj")
    run(LLD, "-flavor", "link", "/WX", "/entry:main", "/subsystem:console", "/nodefaultlib", "main.obj", output)
    assert run(ROOT / "tools/wine", "main.exe", check=False) == 78


@pytest.mark.parametrize("output", ["iris.o", "libiris.a"])
@pytest.mark.parametrize("architecture", ["arm64", "x86_64"])
def test_mach_o_links(compiled, run, tmp_path, architecture, output):
    target = f"{architecture}-apple-macos11"
    compiled(target, output)
    run(CLANG, f"--target={target}", "-ffreestanding", "-fno-stack-protector", "-O2", "-c", "main.c")
    flags = ["-fatal_warnings", "-arch", architecture, "-platform_version", "macos", "11.0", "11.0"]
    run(LLD, "-flavor", "darwin", *flags, "main.o", output, "-o", "main")
    assert b"_iris_entry\0" in (tmp_path / "main").read_bytes()


@pytest.mark.parametrize("target", ["aarch64-linux-android24", "armv7a-linux-androideabi24", "x86_64-linux-android24"])
def test_an_android_library_links(compiled, run, tmp_path, target):
    compiled(target, "libiris.a")
    run(CLANG, f"--target={target}", "-ffreestanding", "-fPIC", "-O2", "-c", "main.c")
    flags = ["--fatal-warnings", "--no-undefined", "-z", "text", "-shared"]
    run(LLD, "-flavor", "gnu", *flags, "main.o", "libiris.a", "-o", "libmain.so")
    assert b"iris_entry\0" in (tmp_path / "libmain.so").read_bytes()


def test_musl_links_a_static_program_that_answers(compiled, run):
    compiled("x86_64-unknown-linux-musl", "iris.o")
    run("musl-gcc", "-static", "main.c", "iris.o", "-o", "main")
    assert run("./main", check=False) == 78
