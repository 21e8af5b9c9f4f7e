import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin_plugins.kernels import compiling

METHOD = """
from kernels.compiling import kernel
from kernels.shared import SHARED
from method.own import OWN

@kernel
def total():
    return SHARED + OWN

print(total(), len(total.stats.cache_hits))
"""


@pytest.fixture
def installed(tmp_path):
    """A method whose kernel uses a constant from beside it, and one from the shared kernels."""
    files = {"method/fit": METHOD, "method/own": "OWN = 1", "kernels/shared": "SHARED = 10"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    shutil.copy(compiling.__file__, tmp_path / "kernels")
    return tmp_path


def run(folder, home):
    homes = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    command = sys.executable, "-B", "-c", "import method.fit"
    return subprocess.run(
        command, cwd=folder, env=os.environ | homes, capture_output=True, text=True, check=True
    )


def test_a_kernel_is_kept_until_a_file_that_it_uses_changes(installed):
    assert [run(installed, installed).stdout for _ in range(2)] == ["11 0\n", "11 1\n"]
    (installed / "kernels/shared.py").write_text("SHARED = 20")
    assert run(installed, installed).stdout == "21 0\n"
    (installed / "method/own.py").write_text("OWN = 2")
    assert run(installed, installed).stdout == "22 0\n"


def test_a_kernel_runs_where_nothing_can_be_written(installed):
    (installed / "method/__pycache__").touch()  # permissions would not stop root
    ran = run(installed, Path(os.devnull))
    assert ran.stdout == "11 0\n"
    assert "set NUMBA_CACHE_DIR" in ran.stderr
