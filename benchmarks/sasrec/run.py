"""`sasrec` on Beauty: its quality and its cost over gRPC, beside RecTools' SASRec.

    python benchmarks/sasrec/run.py DATA [--set KEY=VALUE]... [--peer PYTHON]

RecTools needs NumPy 1, so PYTHON is that of another environment, with `rectools[torch]`. It gets
eight times the CPU of the whole `nearkin train`, and is scored on the test as it goes.
"""

import argparse
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure
from nearkin_proto import Client
from quality.next import cases_of, figures, read
from serving.load import nearkin_server

# Its published settings for this set, 256 factors, 50 events and 256 negatives, suit a GPU.
PEER = (
    "n_blocks=1 n_heads=1 n_factors=64 session_max_len=10 n_negatives=64 lr=0.003 dropout_rate=0.5"
)


def requests(server, client, histories):
    print("| request | the server's CPU ms, 64 callers | one caller |")
    for name, ask in {
        "a known user": lambda user, seen: client.recommend(user),
        "a stranger's history": lambda user, seen: client.recommend(history=seen),
        "a known user with a new event": lambda user, seen: client.recommend(user, history=["1"]),
    }.items():
        costs = []
        for callers in 64, 1:
            with ThreadPoolExecutor(callers) as pool:
                before, replies = server.cpu(), pool.map(ask, histories.index, histories)
                assert all(len(reply.items) == 10 for reply in replies)
            costs.append(f"{1000 * (server.cpu() - before) / len(histories):.2f}")
        print("|", " | ".join([name, *costs]), "|")
    mapped = " ".join(part.path for part in server.process.memory_maps())
    print("The server has loaded:", *set(re.findall("/(torch|onnxruntime)/", mapped)))


def main(data, settings, python):
    folder = Path(data, "beauty")
    with TemporaryDirectory() as store:
        flags = ["--method", "sasrec", "--split", "last", "--threads", 1, "--store", store]
        flags += [f"--set={one}" for one in settings]
        cost = measure([sys.executable, "-m", "nearkin", "train", folder / "train.tsv", *flags])
        with nearkin_server(store) as server, Client(server.address) as client:
            hits, ndcg, _ = figures(client, cases_of(read(folder / "test.tsv"), 10, []), 10)
            histories = read(folder / "train.tsv").groupby("user").item.agg(list)
            requests(server, client, histories.sample(2000, random_state=0))
    print("| SASRec | HR@10 | NDCG@10 | CPU s |")
    print(f"| nearkin | {hits:.2f} | {ndcg:.2f} | {cost.cpu:.0f} |", flush=True)
    if python:
        peer = python, Path(__file__).with_name("rectools_peer.py")
        lines = measure([*peer, folder, 8 * cost.cpu, *PEER.split()]).stdout.splitlines()
        for epoch, hits, ndcg, cpu in map(json.loads, lines):
            print(f"| RecTools, epoch {epoch} | {hits:.2f} | {ndcg:.2f} | {cpu:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    parser.add_argument("--set", dest="settings", action="append", default=[])
    parser.add_argument("--peer", dest="python")
    main(**vars(parser.parse_args()))
