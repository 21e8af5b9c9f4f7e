"""Message passing between users and items: on DGL, or on torch where that is needed or faster.

LightGCN and BiGI use it to sum each node's neighbours' vectors, which is a product with the sparse
user-item matrix. A `Backend` turns such a matrix into a `Product`, the function `x -> matrix @ x`.
"""

import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from nearkin import Rows

Product: TypeAlias = Callable[[Tensor], Tensor]
Backend: TypeAlias = Callable[[sparse.csr_array, torch.device], Product]

_WIDEST_FOR_DGL = 64  # dimensions; longer vectors use `bag_product` on a CPU


def dgl_graph(links: sparse.csr_array) -> Any:
    """The DGL graph of a sparse matrix, in which each row receives messages from its columns."""
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl

    dgl.utils.set_num_threads(torch.get_num_threads())
    starts = torch.tensor(links.indptr)
    senders = torch.tensor(links.indices)
    return dgl.heterograph(
        {("sender", "tells", "receiver"): ("csc", (starts, senders, starts[:0]))},
        {"receiver": links.shape[0], "sender": links.shape[1]},
    )


def dgl_product(links: sparse.csr_array, device: torch.device) -> Product:
    """The function `x -> links @ x`, unweighted: DGL is several times slower with edge weights."""
    graph = dgl_graph(links)
    import dgl

    return lambda x: dgl.ops.copy_u_sum(graph, x)


def csr_product(links: sparse.csr_array, device: torch.device) -> Product:
    """The function `x -> links @ x`, unweighted, on a torch CSR tensor."""
    parts = (torch.tensor(links.indptr), torch.tensor(links.indices), torch.ones(links.nnz))
    with warnings.catch_warnings(), torch.sparse.check_sparse_tensor_invariants():  # type: ignore[no-untyped-call]
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        matrix = torch.sparse_csr_tensor(*parts, links.shape).to(device)
    return matrix.matmul


def bag_product(links: sparse.csr_array, device: torch.device) -> Product:
    """The function `x -> links @ x`, unweighted, with each row as an embedding bag.

    It prefetches, so it is the fastest on a CPU once `x` outgrows the cache.
    """
    starts = torch.tensor(links.indptr, device=device)
    senders = torch.tensor(links.indices, device=device)
    return lambda x: functional.embedding_bag(
        senders, x, starts, mode="sum", include_last_offset=True
    )


def backend_for(device: torch.device, width: int = 1) -> Backend:
    """The backend for vectors of this width."""
    if device.type != "cpu":
        return csr_product
    if width > _WIDEST_FOR_DGL:
        return bag_product
    return dgl_product if find_spec("dgl") else csr_product


class Messages:
    """Gives each node the sum of its neighbours' vectors, scaled by powers of the degrees.

    A message is divided by `receiver's degree ** receiver` and `sender's degree ** sender`, so
    (1, 0) is the mean over the neighbours and (.5, .5) the symmetric normalisation.

    Where the links are a sample, `degrees` are the users' and the items' in the whole graph, and
    a node's sampled neighbours stand for all of its own.
    """

    def __init__(
        self,
        links: sparse.csr_array,  # (users, items)
        device: torch.device,
        receiver: float,
        sender: float,
        backend: Backend | None = None,
        degrees: tuple[Rows, Rows] | None = None,
    ) -> None:
        backend = backend or backend_for(device)
        by_item = links.T.tocsr()
        to_users = backend(links, device)
        to_items = backend(by_item, device)
        present = np.diff(links.indptr), np.diff(by_item.indptr)
        (user_in, user_out), (item_in, item_out) = (
            _factors(whole, some, receiver, sender, device)
            for whole, some in zip(degrees or present, present, strict=True)
        )
        self.to_users = _with_gradient(
            _scaled(user_in, to_users, item_out), _scaled(item_out, to_items, user_in)
        )
        self.to_items = _with_gradient(
            _scaled(item_in, to_items, user_out), _scaled(user_out, to_users, item_in)
        )


def _factors(
    degrees: Rows, present: Rows, receiver: float, sender: float, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    """The scale factors of one side's nodes: for the sums they receive, and for what they send.

    `degrees` count the links in the whole graph, and `present` the links in the sample.
    """
    whole, some = (
        torch.tensor(np.maximum(counts, 1)[:, None], dtype=torch.float32, device=device)
        for counts in (degrees, present)
    )
    return whole ** (1 - receiver) / some, whole**-sender if sender else None


def _scaled(after: Tensor | None, product: Product, before: Tensor | None) -> Product:
    def scaled(x: Tensor) -> Tensor:
        sums = product(x.contiguous() if before is None else x * before)
        return sums if after is None else sums.mul_(after)

    return scaled


def _with_gradient(product: Product, transposed: Product) -> Product:
    return lambda x: cast(Tensor, _Linear.apply(x, product, transposed))  # type: ignore[no-untyped-call]


class _Linear(torch.autograd.Function):
    """A linear map whose transpose is precomputed. Autograd would transpose at every step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Product, transposed: Product) -> Tensor:
        ctx.transposed = transposed
        return product(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(gradient), None, None
