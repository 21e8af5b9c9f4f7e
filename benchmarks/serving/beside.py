"""The CPU of `nearkin train` alone, and beside two busy processes, as a server's job runs.

python benchmarks/serving/beside.py LOG
"""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure


def cpu(log: str, neighbours: int) -> float:
    with TemporaryDirectory() as store, ExitStack() as stack:
        for _ in range(neighbours):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        return measure([sys.executable, "-m", "nearkin", "train", log, "--store", store]).cpu


if __name__ == "__main__":
    alone, beside = (cpu(sys.argv[1], neighbours) for neighbours in (0, 2))
    print(f"{alone:.1f} CPU-seconds alone, and {beside:.1f} beside two: {beside / alone:.2f} times")
