"""AdamW, for dense and for sparse gradients, and their averaging in data-parallel training.

`descent.py` makes one optimizer for each tensor of weights. A "rank" is one process of a training
on several, each of which has the gradients of its own users.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from nearkin import Ranks

BETAS = 0.9, 0.99
_EPSILON = 1e-8


def average_gradients(parameters: Sequence[Tensor], ranks: Ranks) -> None:
    """Give every rank the mean of all ranks' gradients."""
    dense = [p.grad for p in parameters if p.grad is not None and not p.grad.is_sparse]
    if dense:
        sums = ranks.sum(torch.cat([grad.ravel() for grad in dense]).numpy(force=True))
        means = torch.split(torch.from_numpy(sums / ranks.size), [grad.numel() for grad in dense])
        for grad, mean in zip(dense, means, strict=True):
            grad.copy_(mean.view_as(grad))
    for table in parameters:
        if table.grad is not None and table.grad.is_sparse:
            own = table.grad.coalesce()
            found = ranks.gather(
                (own.indices()[0].numpy(force=True), own.values().numpy(force=True))
            )
            rows, values = (
                torch.from_numpy(np.concatenate(part)) for part in zip(*found, strict=True)
            )
            table.grad = torch.sparse_coo_tensor(
                rows[None],
                values / ranks.size,
                table.shape,
                device=table.device,
                check_invariants=False,
            )


class Adam:
    """torch's fused AdamW, for one tensor of weights.

    It calls the function, since making a `torch.optim.AdamW` imports torch's compiler, which takes
    longer than a small graph's fit. `state` holds the two moments, and the count of steps.
    """

    def __init__(
        self, weights: Tensor, rate: float, decay: float, betas: tuple[float, float]
    ) -> None:
        self._weights = weights
        self._rate = rate
        self._decay = decay
        self._betas = betas
        self.state = torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())

    @torch.no_grad()
    def step(self) -> None:
        """Follow the gradient, if the last loss gave the weights one, and clear it."""
        if self._weights.grad is None:
            return
        mean, square, steps = self.state
        adamw(
            params=[self._weights],
            grads=[self._weights.grad],
            exp_avgs=[mean],
            exp_avg_sqs=[square],
            max_exp_avg_sqs=[],
            state_steps=[steps],
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self._rate,
            weight_decay=self._decay,
            eps=_EPSILON,
            maximize=False,
        )
        self._weights.grad = None


class RowAdam:
    """Sparse AdamW: a step updates only the rows that have a gradient, and only their moments.

    `state` holds the first moments, the second moments, and each row's own count of steps.
    """

    def __init__(self, table: Tensor, rate: float, decay: float) -> None:
        self._table = table
        self._rate = rate
        self._decay = decay
        self.state = (
            torch.zeros_like(table),
            torch.zeros_like(table),
            table.new_zeros(len(table), 1),
        )

    @torch.no_grad()
    def step(self) -> None:
        assert self._table.grad is not None
        gradient = self._table.grad.coalesce()
        self._table.grad = None
        rows = gradient.indices()[0]
        slope = gradient.values()
        kept = (self._table, *self.state)
        weights, mean, square, steps = touched = [part.index_select(0, rows) for part in kept]
        steps += 1
        mean.lerp_(slope, 1 - BETAS[0])
        square.lerp_(slope.square_(), 1 - BETAS[1])
        size = torch.div(square, 1 - BETAS[1] ** steps, out=slope).sqrt_().add_(_EPSILON)
        size *= 1 - BETAS[0] ** steps
        weights.mul_(1 - self._rate * self._decay).addcdiv_(mean, size, value=-self._rate)
        for part, values in zip(kept, touched, strict=True):
            part.index_copy_(0, rows, values)
