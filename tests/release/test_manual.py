"""The commands and snippets of the README, the tutorials and the guides, run in their order."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from ports import free_port

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(?:# (\S+\.\w+)\n)?(.*?)^```", re.DOTALL | re.MULTILINE)
SETTING_UP = "make ", "pip install "  # `.ci/run` and test_wheel.py run these
GUIDES = sorted(f"docs/guides/{page.name}" for page in ROOT.glob("docs/guides/*.md"))


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/reranking.md",
        "docs/placements.md",
        "docs/plugins.md",
        *GUIDES,
    ],
)
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    text = (ROOT / page).read_text().replace("50051", free_port()).replace("8080", free_port())
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    there = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    commands = []
    with ExitStack() as stack:
        for language, file, code in BLOCK.findall(text):
            if file:
                (tmp_path / file).write_text(code)
                continue
            lines = (
                [f"python -c {shlex.quote(code)}"] if language == "python" else code.splitlines()
            )
            for line in (line for line in lines if not line.startswith(SETTING_UP)):
                commands.append(line)
                if line.startswith("nearkin serve"):
                    server = subprocess.Popen(line.split(), stdout=subprocess.PIPE, **there)
                    stack.enter_context(server)
                    stack.callback(server.terminate)
                    assert server.stdout.readline().startswith("Serving")
                else:
                    done = subprocess.run(line, shell=True, capture_output=True, **there)
                    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    assert len(commands) >= 5


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]
