"""The built wheel, and a stranger's method beside it, outside the checkout."""

import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

from logs import planted, write_csv
from nearkin_proto import Client
from servers import ids, serve_program
from web import fetch

ROOT = Path(__file__).parents[2]


def test_the_wheel_trains_an_installed_method_and_serves_it_once_that_is_gone(
    tmp_path, monkeypatch
):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    monkeypatch.setenv("NUMBA_OPT", "0")  # a new install compiles its kernels, and this is quicker
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--quiet"
    for project in ROOT, ROOT / "examples" / "nearkin-svd":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", project)
    run(*pip, "--python", python, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl"))
    # The libraries come from this environment, but its link to the checkout is not followed.
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    (packages / "libraries.pth").write_text("\n".join(libraries))
    assert run(python, "-c", "import nearkin; print(nearkin.__file__)").startswith(str(packages))

    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(python, "-m", "nearkin", "--version") == f"nearkin {release}\n"
    assert "svd (method, from nearkin-svd 0.1.0)" in run(python, "-m", "nearkin", "methods")
    run(python, "-m", "nearkin", "new-plugin", "mine")
    run(
        python,
        "-m",
        "nearkin",
        "train",
        write_csv(planted(), tmp_path / "log.csv"),
        "--method",
        "svd",
    )
    run(*pip, "--python", python, "uninstall", "--yes", "nearkin-svd")
    monkeypatch.setattr(sys, "executable", str(python))
    with (
        serve_program(tmp_path / "nearkin-store", "--http-port", 0) as server,
        Client(server.address) as client,
    ):
        assert all(int(item[1:]) % 6 == 0 for item in ids(client.recommend("u0", 3)))
        assert "svd" not in [plugin.name for plugin in client.list_methods().methods]
        url = server.stdout.readline().split()[-1]
        assert [fetch(url + path).status for path in ("/models/default", "/openapi.json")] == [
            200
        ] * 2
