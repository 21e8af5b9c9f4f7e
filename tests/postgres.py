"""A real PostgreSQL server, private to the test run."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from ports import free_port


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if initdb is None:
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("PostgreSQL is not installed.")
    return Path(initdb).parent


@contextmanager
def postgres(*, durable=False):
    """Gives the address, without a scheme or a database, and ways to crash and start it."""
    binaries, port, password = programs(), free_port(), uuid.uuid4().hex
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            # With `user=`, Python forks in earnest, which gRPC's busy threads can crash.
            as_owner = ["setpriv", f"--reuid={owner}"] if owner else []
            subprocess.run([*as_owner, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(Path(folder, "password"), owner)
        run(
            "initdb",
            "--username=nearkin",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        settings = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync={durable}"
        start = partial(run, "pg_ctl", "start", "--wait", "--log=log", f"--options={settings}")
        crash = partial(run, "pg_ctl", "stop", "--mode=immediate")
        start()
        try:
            yield SimpleNamespace(
                address=f"nearkin:{password}@127.0.0.1:{port}", start=start, crash=crash
            )
        finally:
            crash()


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server.address


@pytest.fixture
def postgres_url(postgres_server):
    """The SQLAlchemy URL, with a password, of a new and empty database."""
    import psycopg

    database = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"postgresql://{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    return f"postgresql+psycopg://{postgres_server}/{database}"
