"""Every method on ML-100K over gRPC: for known users, and for strangers with the same histories.

python benchmarks/serving/methods.py DATA
"""

import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from load import nearkin_server

import nearkin
from nearkin.plugin.registry import Registry
from nearkin_proto import Client

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure, read_pairs, score_lists


def shared(lists: list[list[str]], others: list[list[str]]) -> float:
    return np.mean([len({*a[:10]} & {*b[:10]}) for a, b in zip(lists, others, strict=True)]) * 10


def main(data: Path, store: Path) -> None:
    paths = [data / "ml-100k" / f"{part}.tsv" for part in ("train", "test")]
    train, test = map(read_pairs, paths)
    methods = [method.name for method in Registry().embedders if not method.uses_order]
    histories = train.groupby("user").item.agg(list)

    def ndcg(lists: list[list[str]]) -> float:
        table = pd.DataFrame({"user": histories.index, "item": lists}).explode("item")
        return score_lists(table.assign(rank=table.groupby("user").cumcount() + 1), train, test)[
            "ndcg@20"
        ]

    command = sys.executable, "-m", "nearkin", "train", paths[0], "--store", store, "--threads", 1
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda m: measure([*command, "--method", m, "--model", m]), methods))
    print("| method | NDCG@20 | folded in | % of the top 10 kept then | % of the exact top 10 |")
    with nearkin_server(store) as server, Client(server.address) as client:
        for client.model in methods:
            known = [[i.id for i in client.recommend(user, 20).items] for user in histories.index]
            folded = [[i.id for i in client.recommend(k=20, history=h).items] for h in histories]
            trained = nearkin.load(store, client.model).trained
            graph = trained.graph
            scores = trained.scores(np.arange(len(graph.users)))
            scores[graph.matrix.nonzero()] = -np.inf
            exact = [
                [graph.items[i] for i in row] for row in np.argsort(-scores, kind="stable")[:, :10]
            ]
            figures = ndcg(known), ndcg(folded), shared(known, folded), shared(known, exact)
            print(f"| {client.model} |", " | ".join(f"{figure:.1f}" for figure in figures), "|")
        loaded = [mapped.path for mapped in server.process.memory_maps()]
    heavy = [path for path in loaded if re.search("torch|dgl", path)]
    print("Of torch and DGL, the server has loaded:", heavy or "nothing")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
