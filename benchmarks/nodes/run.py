"""Node embeddings: quality, CPU time and peak memory.

python benchmarks/nodes/run.py DATA peers|papers|defaults [--pecanpy PROGRAM]

DATA holds the folders blogcatalog, wiki-pages, usa-airports and brazil-airports, each with
edges.tsv and labels.tsv. PecanPy needs an old numpy, so give it an environment of its own.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from nearkin import NodeVectors
from nearkin.nodes.label_tasks import classification
from nearkin.nodes.labels import read_labels
from nearkin.plugin.registry import Registry

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import Measured, measure

NEARKIN = [sys.executable, "-m", "nearkin"]
METHODS = ("laplacian", "grarep", "deepwalk", "node2vec", "line", "sdne", "struc2vec")
PAPERS = (
    "deepwalk walks=80 length=40 negatives=0 rate=0.025",
    "line dim=256 epochs=200 expand=500",
    "grarep dim=768 steps=6",
)


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch, self.vectors = data, scratch, scratch / "vectors.txt"

    def embed(self, graph: str, recipe: str, *flags: object) -> Measured:
        method, *settings = recipe.split()
        command = ["embed", self.data / graph / "edges.tsv", "--method", method, *flags]
        options = [f"--set={setting}" for setting in settings]
        return measure([*NEARKIN, *command, *options, "--output", self.vectors])

    def report(self, graph: str, name: str, cost: Measured, note: str = "") -> None:
        """Score the vectors that were written last."""
        vectors = NodeVectors.load(self.vectors)
        labels = read_labels(self.data / graph / "labels.tsv", vectors.nodes, Registry())
        share, repeats = (0.8, 20) if "airports" in graph else (0.5, 5)
        figures = classification(vectors.matrix, labels, share, repeats, seed=0)
        quality = "Micro-F1 {:.1f}, Macro-F1 {:.1f}".format(*(100 * f for f in figures.values()))
        used = f"{cost.cpu:.1f} CPU s, {cost.wall:.1f} s, {cost.memory:.2f} GiB"
        print(f"{graph}, {name}: {quality}; {used}{note}", flush=True)

    def peers(self, pecanpy: str | None) -> None:
        graph, threads = "blogcatalog", os.cpu_count()
        edges, biased = self.data / graph / "edges.tsv", "node2vec p=0.25 q=0.25"
        for recipe in ("deepwalk", biased):
            self.embed("brazil-airports", recipe)  # compiles the kernels, once for all time
        peer = Path(__file__).with_name("gensim_peer.py")
        gensim = measure([sys.executable, peer, edges, self.vectors, threads])
        training = float(gensim.stdout)
        self.report(graph, "gensim", gensim, f"; {training:.1f} CPU s of it training")
        for count in (threads, 1):
            ours = self.embed(graph, "deepwalk", "--threads", count)
            note = f"; 1/{training / ours.cpu:.1f} of gensim's training"
            self.report(graph, f"deepwalk, {count} threads", ours, note)
        self.report(graph, biased, self.embed(graph, biased))
        if pecanpy:
            headless = self.scratch / "edges.edg"
            headless.write_text(edges.read_text().partition("\n")[2])
            files = "--input", headless, "--output", self.vectors
            cost = measure([pecanpy, *files, "--p", 0.25, "--q", 0.25, "--workers", threads])
            self.report(graph, "PecanPy p=0.25 q=0.25", cost)

    def papers(self) -> None:
        for recipe in PAPERS:
            self.report("blogcatalog", recipe, self.embed("blogcatalog", recipe))

    def defaults(self) -> None:
        for method in METHODS:
            self.embed("brazil-airports", method)  # compiles its kernels
            for graph in ("wiki-pages", "usa-airports", "brazil-airports"):
                self.report(graph, method, self.embed(graph, method))


def main() -> None:
    parts = "peers", "papers", "defaults"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--pecanpy", metavar="PROGRAM")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, Path(scratch))
        if arguments.part == "peers":
            bench.peers(arguments.pecanpy)
        else:
            getattr(bench, arguments.part)()


if __name__ == "__main__":
    main()
