"""How a reranker compares with the caller's own order."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ListQuality:
    """Mean reciprocal ranks of the chosen items, from 0 to 1, on the latest lists."""

    lists: int  # that it learned from in the end
    logged: int  # those of them that a server had logged; the others came with the data
    measured: int  # the latest, which it had not learned from when it was measured
    mrr: float
    callers_mrr: float
    lead_error: float  # the standard error of their difference

    @property
    def lead(self) -> float:
        return self.mrr - self.callers_mrr

    @property
    def beats_caller(self) -> bool:
        return self.lead > 2 * self.lead_error

    @property
    def loses_to_caller(self) -> bool:
        """By more than chance does one time in forty."""
        return self.lead < -2 * self.lead_error
