"""LightGCN's network: user and item embeddings, smoothed over the graph of their events.

A layer has no weights and no activation. It only passes messages along the edges, divided by the
square root of the degree at each end.
"""

from torch import Tensor

from nearkin import Embedding, Graph, Run
from nearkin_plugins.embedders.lightgcn.options import LightGcnOptions
from nearkin_plugins.neural.messages import Messages
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.objectives import Bpr, Softmax
from nearkin_plugins.neural.parts import Part
from nearkin_plugins.neural.sampling import negative_chances
from nearkin_plugins.neural.scores import Scores, unit_length
from nearkin_plugins.neural.trainable import as_array


class LightGcnNetwork(Network):
    def __init__(self, graph: Graph, method: LightGcnOptions, run: Run) -> None:
        chances = negative_chances(graph.popularity, method.sized(graph)["negatives"])
        objective = Softmax(chances) if method.loss == "softmax" else Bpr()
        super().__init__(graph, method, objective, method.layers, run)
        self._layers = method.layers
        self._whole_messages = self._messages(self.whole)

    def scores(self, part: Part) -> Scores:
        messages = self._whole_messages if part is self.whole else self._messages(part)
        users, items = smoothed(*part.of(self.users, self.items), messages, self._layers)
        if self.softmax:
            users = unit_length(users, 1 / self.temperature)
            items = unit_length(items)
        return Scores(users, items, self.bias(part))

    def embedding(self) -> Embedding:
        scores = self.scores(self.whole)
        return Embedding(as_array(scores.queries), as_array(scores.keys), as_array(scores.bias))

    def _messages(self, part: Part) -> Messages:
        return Messages(
            part.links,
            self.device,
            receiver=0.5,
            sender=0.5,
            backend=self.backend,
            degrees=part.degrees,
        )


def smoothed(
    users: Tensor, items: Tensor, messages: Messages, layers: int
) -> tuple[Tensor, Tensor]:
    """The mean of the embeddings and of what each layer makes of them, summed by Horner's rule."""
    user_sum = users
    item_sum = items
    for _ in range(layers):
        next_user_sum = messages.to_users(item_sum).add_(users)
        item_sum = messages.to_items(user_sum).add_(items)
        user_sum = next_user_sum
    return user_sum / (layers + 1), item_sum / (layers + 1)
