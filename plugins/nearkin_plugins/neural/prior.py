"""The popularity prior: a learned multiple of an item's log popularity, added to its score.

It leaves the vectors free to hold taste.
"""

import torch
from torch import Tensor

from nearkin import Graph

FIRST_PRIOR = 0.5  # the initial value of that multiple
PRIOR_RATE = 0.02  # its learning rate


def centred_log_popularity(graph: Graph, device: torch.device) -> Tensor:
    log_popularity = torch.tensor(graph.popularity, device=device).clamp(min=1).log()
    return log_popularity - log_popularity.mean()
