"""How well a reranker orders lists, compared with the order in which the caller sent them.

Training reports these figures, and the version's manifest stores them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ListQuality:
    """Mean reciprocal ranks of the chosen items, from 0 to 1, on the latest lists."""

    lists: int  # how many lists the final reranker learned from
    logged: int  # how many of these a server had logged; the others came with the data
    measured: int  # how many of the latest lists were held out to measure it
    mrr: float  # in the reranker's order
    callers_mrr: float  # in the order that the caller sent
    lead_error: float  # the standard error of their difference
    untrained_mrr: float = 0.0  # in the order that a model without a reranker gives

    @property
    def lead(self) -> float:
        return self.mrr - self.callers_mrr

    @property
    def beats_caller(self) -> bool:
        """Whether the reranker is better by more than two standard errors."""
        return self.lead > 2 * self.lead_error

    @property
    def beats_untrained(self) -> bool:
        """Whether learning has helped, so that the reranker is kept."""
        return self.mrr > self.untrained_mrr

    @property
    def loses_to_caller(self) -> bool:
        """Whether it is worse by more than two standard errors: by chance, one time in forty."""
        return self.lead < -2 * self.lead_error
