"""The manual's commands work, and its links lead somewhere."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_of_a_page_succeed(page, tenrace, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # .ci/run has built the command, and runs the tests.
    script = "".join(blocks(page, "sh")).replace("cargo run --release --", "tenrace").replace("cargo test", ":")
    script = script.replace("=8500", "=0").replace("8501", free_port())
    environment = os.environ | {"PATH": f"{Path(tenrace).resolve().parent}:{os.environ['PATH']}"}
    command = ["bash", "-euxo", "pipefail", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as shell:
        try:
            assert shell.wait(120) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_the_readme_works_from_python():
    [program] = blocks(ROOT / "README.md", "python")
    subprocess.run([sys.executable, "-c", program + "assert outputs['setosa'] > 0.99"], cwd=ROOT, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], file


def test_each_command_has_examples(tenrace):
    listing = subprocess.check_output([tenrace, "--help"], text=True).split("Commands:\n")[1].split("\n\n")[0]
    for command in {line.split()[0] for line in listing.splitlines()} - {"help"}:
        text = subprocess.check_output([tenrace, command, "--help"], text=True)
        assert text.count(f"tenrace {command}") > 1, command
