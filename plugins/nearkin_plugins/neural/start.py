"""Initialises a graph network: cold, from an SVD or noise, or warm, from the live version.

The live version is the trained model that answers requests. A retraining that starts from its
weights takes fewer epochs, at lower learning rates.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from nearkin import Floats, Mask, Run, WarmStart
from nearkin_plugins.linear.svd import right_singular
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.trainable import as_array

_NODES = ("users", "items")  # the names of the network's two embedding tables
_WARM_FITS = "warm_fits"  # the name under which the count of warm fits is stored with the weights
_FEWEST_KNOWN = 0.5  # the share of the nodes that a warm start must know
_WARM_PACE = 0.3  # the factor on a warm fit's learning rates

# Epochs add up over successive warm fits, and no validation sees them, so a long chain would
# overfit unnoticed. The chain is cut once its epochs amount to one cold fit.
_WARM_FITS_IN_A_ROW = 5


@dataclass(frozen=True)
class Start:
    """Whether a fit starts cold or warm, which sets its learning rate and its number of epochs."""

    warm_fits: int = 0  # in a row, this one included

    @property
    def pace(self) -> float:
        """The factor on the learning rates.

        A fresh Adam's first steps are of full size, and would undo much of a warm start.
        """
        return _WARM_PACE if self.warm_fits else 1.0

    def epochs(self, when_cold: int) -> int:
        return -(-when_cold // _WARM_FITS_IN_A_ROW) if self.warm_fits else when_cold

    def for_next_fit(self, network: Network) -> WarmStart:
        """Pack the network's weights, and the count of warm fits, as the next warm start."""
        weights = {name: as_array(tensor) for name, tensor in network.state_dict().items()}
        nodes = np.vstack([weights.pop(name) for name in _NODES])
        return WarmStart(nodes, weights | {_WARM_FITS: np.array([self.warm_fits], np.float32)})


COLD = Start()


def begin(network: Network, spectral: bool, name: str, run: Run) -> Start:
    """Initialise the network: warm if the run has a usable warm start, and otherwise cold."""
    if run.warm is not None:
        obstacle = why_not_warm(network, run.warm)
        if obstacle is None:
            return start_warm(network, run.warm, run.rng)
        run.progress(f"starting {name} cold: {obstacle}")
    return start_cold(network, spectral, run.rng)


def start_cold(network: Network, spectral: bool, rng: np.random.Generator) -> Start:
    _set_nodes(network, cold_nodes(network.adjacency, network.users.shape[1], spectral, rng))
    return COLD


def cold_nodes(
    links: sparse.csr_array, dim: int, spectral: bool, rng: np.random.Generator
) -> Floats:
    """Initial embeddings of unit length, from an SVD or from noise: (users + items, dim)."""
    nodes: Floats = rng.standard_normal((sum(links.shape), dim), np.float32)
    if spectral:
        # The noise that stays gives a direction to nodes and columns that the SVD leaves at zero.
        vectors = singular_vectors(links, dim, rng)
        nodes *= 1e-6
        nodes[:, : vectors.shape[1]] += vectors
    return np.asarray(nodes / np.linalg.norm(nodes, axis=1, keepdims=True))


def why_not_warm(network: Network, warm: WarmStart) -> str | None:
    """The reason why the network must start cold, or None if it can start from `warm`."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    wanted = {name: shapes[name].numel() for name in shapes.keys() - set(_NODES)} | {_WARM_FITS: 1}
    found = {name: array.size for name, array in warm.shared.items()}
    if found != wanted or warm.nodes.shape[1] != network.users.shape[1]:
        return "the live version's network has another shape"
    if warm.known is not None and warm.known.mean() < _FEWEST_KNOWN:
        return "most users and items are new"
    if warm.shared[_WARM_FITS].item() >= _WARM_FITS_IN_A_ROW:
        return f"the last {_WARM_FITS_IN_A_ROW} fits were warm"
    return None


def start_warm(network: Network, warm: WarmStart, rng: np.random.Generator) -> Start:
    known = np.ones(len(warm.nodes), bool) if warm.known is None else warm.known
    _set_nodes(network, _with_newcomers(warm.nodes, known, network.adjacency, rng))
    for name, tensor in network.state_dict().items():
        if name not in _NODES:
            tensor.copy_(torch.tensor(warm.shared[name]).view_as(tensor))
    return Start(int(warm.shared[_WARM_FITS].item()) + 1)


def singular_vectors(links: sparse.csr_array, rank: int, rng: np.random.Generator) -> Floats:
    """The singular vectors of the normalised matrix `Du^-½ R Di^-½`.

    The left vectors are stacked above the right ones: (users + items, at most rank).
    """
    ones = links.astype(bool).astype(np.float32)
    users, items = (sparse.diags_array(np.maximum(ones.sum(axis), 1) ** -0.5) for axis in (1, 0))
    normalised = sparse.csr_array(users @ ones @ items)
    values, right = right_singular(normalised, rank, Run(rng, torch.get_num_threads()))
    return np.vstack([normalised @ right / values, right])


def _with_newcomers(
    nodes: Floats, known: Mask, links: sparse.csr_array, rng: np.random.Generator
) -> Floats:
    """Fill in the embeddings of the nodes that the warm start does not know.

    Each gets the direction of the sum of its known neighbours, and the known nodes' mean length.
    """
    users, items = np.split(nodes, [links.shape[0]])
    ones = links.astype(bool).astype(np.float32)
    guesses = np.vstack([ones @ items, ones.T @ users])[~known]
    guesses += 1e-6 * rng.standard_normal(guesses.shape, np.float32)
    length = np.linalg.norm(nodes[known], axis=1).mean()
    filled = nodes.copy()
    filled[~known] = guesses * length / np.linalg.norm(guesses, axis=1, keepdims=True)
    return filled


@torch.no_grad()
def _set_nodes(network: Network, nodes: Floats) -> None:
    network.users.copy_(torch.tensor(nodes[: len(network.users)]))
    network.items.copy_(torch.tensor(nodes[len(network.users) :]))
