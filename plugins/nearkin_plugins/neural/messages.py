"""Message passing between users and items: on DGL where it can run, else on torch CSR."""

import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

Product: TypeAlias = Callable[[Tensor], Tensor]
Backend: TypeAlias = Callable[[sparse.csr_array, torch.device], Product]


def dgl_product(links: sparse.csr_array, device: torch.device) -> Product:
    """`links @ x`, with every link as one: DGL is several times slower with edge weights."""
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl

    dgl.utils.set_num_threads(torch.get_num_threads())
    starts, senders = torch.tensor(links.indptr), torch.tensor(links.indices)
    graph = dgl.heterograph(
        {("sender", "tells", "receiver"): ("csc", (starts, senders, starts[:0]))},
        {"receiver": links.shape[0], "sender": links.shape[1]},
    )
    return lambda x: dgl.ops.copy_u_sum(graph, x)


def csr_product(links: sparse.csr_array, device: torch.device) -> Product:
    """`links @ x`, with every link as one."""
    parts = (torch.tensor(links.indptr), torch.tensor(links.indices), torch.ones(links.nnz))
    with warnings.catch_warnings(), torch.sparse.check_sparse_tensor_invariants():  # type: ignore[no-untyped-call]
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        matrix = torch.sparse_csr_tensor(*parts, links.shape).to(device)
    return matrix.matmul


class Messages:
    """Gives each node the sum of its neighbours' vectors, scaled by powers of the degrees.

    A message is divided by `receiver's degree ** receiver` and `sender's degree ** sender`, so
    (1, 0) is the mean over the neighbours and (.5, .5) the symmetric normalisation.
    """

    def __init__(
        self,
        links: sparse.csr_array,  # (users, items)
        device: torch.device,
        receiver: float,
        sender: float,
        backend: Backend | None = None,
    ) -> None:
        if backend is None:
            backend = dgl_product if device.type == "cpu" and find_spec("dgl") else csr_product
        by_item = links.T.tocsr()
        to_users, to_items = backend(links, device), backend(by_item, device)
        users, items = _degrees(links, device), _degrees(by_item, device)
        self.to_users = _with_gradient(
            _scaled(to_users, users, receiver, items, sender),
            _scaled(to_items, items, sender, users, receiver),
        )
        self.to_items = _with_gradient(
            _scaled(to_items, items, receiver, users, sender),
            _scaled(to_users, users, sender, items, receiver),
        )


def _degrees(links: sparse.csr_array, device: torch.device) -> Tensor:
    counts = np.maximum(np.diff(links.indptr), 1)
    return torch.tensor(counts[:, None], dtype=torch.float32, device=device)


def _scaled(product: Product, rows: Tensor, left: float, columns: Tensor, right: float) -> Product:
    """`rows ** -left * product(columns ** -right * x)`."""
    after, before = rows**-left, columns**-right

    def scaled(x: Tensor) -> Tensor:
        sums = product(x * before if right else x.contiguous())
        return sums.mul_(after) if left else sums

    return scaled


def _with_gradient(product: Product, transposed: Product) -> Product:
    return lambda x: cast(Tensor, _Linear.apply(x, product, transposed))  # type: ignore[no-untyped-call]


class _Linear(torch.autograd.Function):
    """A linear map with its transpose at hand. Autograd would transpose again at every step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Product, transposed: Product) -> Tensor:
        ctx.transposed = transposed
        return product(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(gradient), None, None
