"""Where training starts: from an SVD, from noise, or from the live version."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from nearkin import Floats, Mask, Run, WarmStart
from nearkin_plugins.linear.svd import right_singular
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.trainable import as_array

_NODES = ("users", "items")
_WARM_FITS = "warm_fits"
_FEWEST_KNOWN = 0.5
_WARM_PACE = 0.3

# Warm epochs add up over the nights, and no validation sees them, so a chain of warm fits would
# overfit unnoticed. It is cut once they amount to one cold fit.
_WARM_FITS_IN_A_ROW = 5


@dataclass(frozen=True)
class Start:
    warm_fits: int = 0  # in a row, this one included

    @property
    def pace(self) -> float:
        """A fresh Adam's first steps are of full size, and would undo much of a warm start."""
        return _WARM_PACE if self.warm_fits else 1.0

    def epochs(self, when_cold: int) -> int:
        return -(-when_cold // _WARM_FITS_IN_A_ROW) if self.warm_fits else when_cold

    def for_next_fit(self, network: Network) -> WarmStart:
        weights = {name: as_array(tensor) for name, tensor in network.state_dict().items()}
        nodes = np.vstack([weights.pop(name) for name in _NODES])
        return WarmStart(nodes, weights | {_WARM_FITS: np.array([self.warm_fits], np.float32)})


COLD = Start()


def begin(network: Network, spectral: bool, name: str, run: Run) -> Start:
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
    """Vectors of unit length: (users + items, dim)."""
    nodes: Floats = rng.standard_normal((sum(links.shape), dim), np.float32)
    if spectral:
        # The noise that stays gives a direction to nodes and columns that the SVD leaves at zero.
        vectors = singular_vectors(links, dim, rng)
        nodes *= 1e-6
        nodes[:, : vectors.shape[1]] += vectors
    return np.asarray(nodes / np.linalg.norm(nodes, axis=1, keepdims=True))


def why_not_warm(network: Network, warm: WarmStart) -> str | None:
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
    """Those of `Du^-½ R Di^-½`, left above right: (users + items, at most rank)."""
    ones = links.astype(bool).astype(np.float32)
    users, items = (sparse.diags_array(np.maximum(ones.sum(axis), 1) ** -0.5) for axis in (1, 0))
    normalised = sparse.csr_array(users @ ones @ items)
    values, right = right_singular(normalised, rank, Run(rng, torch.get_num_threads()))
    return np.vstack([normalised @ right / values, right])


def _with_newcomers(
    nodes: Floats, known: Mask, links: sparse.csr_array, rng: np.random.Generator
) -> Floats:
    """A new node points where its known neighbours do, and is as long as a known node."""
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
