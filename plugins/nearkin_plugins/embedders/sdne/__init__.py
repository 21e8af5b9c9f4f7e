"""Registers the method `sdne` (structural deep network embedding), and estimates its cost.

`autoencoder.py` has the network and its loss, and `training.py` the loop. torch is imported only in
`fit`, so that listing the methods is quick.
"""

from dataclasses import dataclass

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl, option

_USUAL_EPOCHS = 40


@dataclass(frozen=True)
class Sdne(Embedder):
    """An autoencoder of adjacency rows, whose codes of linked nodes stay close (Wang et al., 2016).

    The code is the node's vector, and the decoder scores.
    """

    name = "sdne"
    dim: int = option(128, "Length of each vector.", minimum=1, search=(16, 256))
    hidden: tuple[int, ...] = option((256,), "Widths of the layers before the code.", minimum=1)
    alpha: float = option(0.2, "Weight of the distances between linked nodes.", minimum=0)
    beta: float = option(
        5.0, "Factor on the errors in rebuilding edges.", minimum=1, search=(1, 20)
    )
    nu: float = option(1.0, "Weight decay.", minimum=0, search=(0.1, 100))
    epochs: int | None = option(
        None, "Passes over the nodes. Unset: 40, or the best when recommending.", minimum=1
    )
    rate: float = option(0.003, "Adam's learning rate.", minimum=1e-6, maximum=1)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.embedders.sdne.autoencoder import Loss
        from nearkin_plugins.embedders.sdne.training import Training

        loss = Loss(self.alpha, self.beta, self.nu)
        training = Training(graph, (*self.hidden, self.dim), loss, self.rate, run)
        if self.epochs is None and run.validation is not None:
            return training.until_best(_USUAL_EPOCHS, run.validation)
        return training.through(self.epochs or _USUAL_EPOCHS)

    def cost(self, graph: Graph) -> Cost:
        """An epoch's time is a sparse part, edges × width, and a dense one, nodes × width².

        `width` is the widest layer's. The memory's terms are in bytes: for the outer layers'
        weights, for the inner layers' weights, and for the edges.
        """
        nodes = graph.n_nodes
        edges = graph.adjacency.nnz
        width = max(*self.hidden, self.dim)
        return Cost(
            seconds=(self.epochs or _USUAL_EPOCHS) * width * (3e-9 * edges + 2e-9 * nodes * width),
            memory=64 * nodes * width + 32 * width**2 * len(self.hidden) + 64 * edges,
            remedy="Lower the option hidden or dim, or use less data.",
        )


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Sdne]
