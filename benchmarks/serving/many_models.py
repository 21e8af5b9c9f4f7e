"""What a server costs while it is idle, with one tiny model and with many.

python benchmarks/serving/many_models.py [--models 50] [--seconds 60]
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import nearkin
from nearkin.testing.logs import planted
from nearkin_proto import Client
from nearkin_proto.messages import event

DESCRIPTORS = 1024
SECONDS_TO_SETTLE = 3


def idle_cost(store: Path, names: list[str], seconds: float) -> tuple[float, int]:
    """The cores and the descriptors that the server's process uses, once every model has a log."""
    command = [sys.executable, "-m", "nearkin", "serve", "--store", str(store), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
            assert server.stdout is not None
            address = server.stdout.readline().split()[-1]
            for name in names:
                with Client(address, model=name) as client:
                    client.record_events([event("u1", client.recommend("u1").items[0].id)])
            time.sleep(SECONDS_TO_SETTLE)
            process = psutil.Process(server.pid)
            before = sum(process.cpu_times()[:2])
            time.sleep(seconds)
            return (sum(process.cpu_times()[:2]) - before) / seconds, process.num_fds()
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    model = nearkin.train(planted(), "spectral", dim=8)
    print("| models | idle cores | descriptors |\n|---|---|---|")
    for count in 1, arguments.models:
        with TemporaryDirectory() as store:
            names = [f"shop{number}" for number in range(count)]
            for name in names:
                nearkin.save(model, store, name)
            cores, descriptors = idle_cost(Path(store), names, arguments.seconds)
        print(f"| {count} | {cores:.4f} | {descriptors} |", flush=True)


if __name__ == "__main__":
    main()
