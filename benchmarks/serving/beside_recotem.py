"""Server CPU for a top 20 over HTTP, beside Recotem 2.1 on one thread.

    python benchmarks/serving/beside_recotem.py DATA WORK RECOTEM [SET]...

RECOTEM is its command, from an environment of Python 3.12. Both are trained once, into WORK.
Neither server checks a key.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from load import Server, free_port, nearkin_server

SETS = "ml-100k", "dblp", "citeulike"
ALGORITHMS = ["IALS", "CosineKNN", "RP3beta", "TruncatedSVD"]
_TRIALS = 12
_ROUNDS = 7
_REQUESTS = 150  # of each round
_K = 20
_VARIABLES = {
    "RECOTEM_ENV": "development",
    "RECOTEM_SIGNING_KEYS": "benchmark:" + 64 * "0",
    "IRSPACK_NUM_THREADS_DEFAULT": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def train(log, folder, recotem):
    (folder / "recipes").mkdir(parents=True, exist_ok=True)
    recipe = {
        "name": "top",
        "source": {"type": "csv", "path": str(log.resolve()), "delimiter": "\t"},
        "schema": {"user_column": "user", "item_column": "item"},
        "training": {"algorithms": ALGORITHMS, "n_trials": _TRIALS},
        "output": {"path": str(folder.resolve() / "top.recotem")},
    }
    path = folder / "recipes/top.yaml"
    path.write_text(json.dumps(recipe))  # JSON is YAML
    if not (folder / "top.recotem").exists():
        subprocess.run([recotem, "train", path], env=os.environ | _VARIABLES, check=True)
    if not (folder / "store").exists():
        command = sys.executable, "-m", "nearkin", "train", log, "--store", folder / "store"
        subprocess.run(command, check=True)


@contextmanager
def recotem_server(folder, recotem):
    port = free_port()
    command = [recotem, "serve", "--recipes", folder / "recipes", "--insecure-no-auth"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | _VARIABLES, **quiet) as process:
        try:
            yield Server(psutil.Process(process.pid), f"127.0.0.1:{port}")
        finally:
            process.kill()


def wait_for(server, address):
    while server.process.status() != psutil.STATUS_ZOMBIE:
        with suppress(ConnectionError):
            return HTTPConnection(address).connect()
        time.sleep(0.2)
    raise RuntimeError("The server has ended.")


def cpu_a_list(server, address, path, bodies):
    connection = HTTPConnection(address)
    before = server.cpu()
    for body in bodies:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        reply = json.load(connection.getresponse())
        assert len(reply["items"]) == _K, reply
    return 1000 * (server.cpu() - before) / len(bodies)


def compare(log, folder, recotem):
    users = pd.read_csv(log, sep="\t", dtype=str).user.unique()
    rng = np.random.default_rng(0)
    port = free_port()
    address = f"127.0.0.1:{port}"
    rounds = []
    with (
        nearkin_server(folder / "store", "--http-port", port) as ours,
        recotem_server(folder, recotem) as theirs,
    ):
        wait_for(theirs, theirs.address)
        for _ in range(_ROUNDS):
            drawn = rng.choice(users, _REQUESTS)
            bodies = [{"user": user, "k": _K} for user in drawn]
            own = cpu_a_list(ours, address, "/v1/recommend", bodies)
            bodies = [{"user_id": user, "limit": _K} for user in drawn]
            other = cpu_a_list(theirs, theirs.address, "/v1/recipes/top:recommend", bodies)
            rounds.append((own, other, own / other))
    cells = [f"{value:.2f}" for value in np.median(rounds, axis=0)]
    print("|", " | ".join([folder.name, *cells]), "|", flush=True)


def main(data, work, recotem, *sets):
    logs = {Path(work) / name: Path(data) / name / "train.tsv" for name in sets or SETS}
    for folder, log in logs.items():
        train(log, folder, recotem)
    print("| set | nearkin, CPU ms | Recotem | share |")
    for folder, log in logs.items():
        compare(log, folder, recotem)


if __name__ == "__main__":
    main(*sys.argv[1:])
