"""LightGCN's network."""

from torch import Tensor

from nearkin import Embedding, Graph, Run
from nearkin_plugins.embedders.lightgcn.options import LightGcnOptions
from nearkin_plugins.neural.messages import Messages
from nearkin_plugins.neural.network import Network, as_array
from nearkin_plugins.neural.objectives import Bpr, Softmax
from nearkin_plugins.neural.scores import DotScores, unit_length


class LightGcnNetwork(Network):
    def __init__(self, graph: Graph, method: LightGcnOptions, run: Run) -> None:
        objective = Softmax.of(graph, method) if method.loss == "softmax" else Bpr()
        super().__init__(graph, method, objective, run)
        self._layers = method.layers
        self._messages = Messages(self.links, self.device, receiver=0.5, sender=0.5)

    def scores(self) -> DotScores:
        users, items = smoothed(self.users, self.items, self._messages, self._layers)
        if self.softmax:
            users, items = unit_length(users, 1 / self.temperature), unit_length(items)
        return DotScores(users, items, self.bias)

    def embedding(self) -> Embedding:
        scores = self.scores()
        return Embedding(as_array(scores.queries), as_array(scores.keys), as_array(scores.bias))


def smoothed(
    users: Tensor, items: Tensor, messages: Messages, layers: int
) -> tuple[Tensor, Tensor]:
    """The mean of the embeddings and of what each layer makes of them, summed by Horner's rule."""
    user_sum, item_sum = users, items
    for _ in range(layers):
        user_sum, item_sum = (
            messages.to_users(item_sum).add_(users),
            messages.to_items(user_sum).add_(items),
        )
    return user_sum / (layers + 1), item_sum / (layers + 1)
