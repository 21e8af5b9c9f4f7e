"""Earlier work that a fit can build on: the live version, and a killed job's checkpoints.

The live version is the model in service. A retraining can reuse its plan (the method's tuned
options, and the ranker), and can start the final fit from its vectors. A checkpoint lets a job that
is run again resume a fit.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearkin.data.graph import Graph
from nearkin.data.vocabulary import Vocabulary
from nearkin.manifest import Quality
from nearkin.model import Model
from nearkin.plugin.earlier_fit import EarlierFit
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Checkpoint, Run
from nearkin.scoring.embedding import WarmStart
from nearkin.trained.plan import Plan
from nearkin.training.digests import digest, graph_digest


@dataclass(frozen=True)
class LivePlan:
    plan: Plan | None = None  # if given, its `search` is never None
    quality: Quality | None = None  # of the live version
    why_none: str = ""  # why `plan` is None; empty for a model's first version


@dataclass(frozen=True)
class PriorWork:
    live: Model | None = None
    checkpoints: Path | None = None  # a folder of this job's own
    deleted: Vocabulary | None = None  # the live version's users who were deleted since
    why_none: str = ""  # why `live` is None, though a version is live

    def live_plan(self) -> LivePlan:
        if self.live is None:
            return LivePlan(why_none=self.why_none)
        plan = self.live.trained.plan
        if plan is None or plan.search is None:
            return LivePlan(why_none="the live version has no plan from a search")
        return LivePlan(plan, self.live.manifest.metrics)

    def resuming(self, run: Run, embedder: Embedder, graph: Graph) -> Run:
        """The run with this fit's checkpoint. Each stage has its own graph, so its own file."""
        if self.checkpoints is None:
            return run
        name = digest(embedder.name, embedder.settings(), graph_digest(graph))
        return replace(run, checkpoint=Checkpoint(self.checkpoints / f"{name}.npz"))

    def refitting(self, run: Run, embedder: Embedder, graph: Graph) -> Run:
        """Like `resuming`, plus a warm start from the live version.

        Only for the final fit: the live version has seen a validated fit's held-out events.
        """
        run = self.resuming(run, embedder, graph)
        if self.live is None or self.live.manifest.method != embedder.name:
            return run
        before = self.live.trained.graph
        warm = self.live.trained.warm
        match = self.live.trained.score.match
        return replace(
            run,
            warm=warm and _matched(warm, before, graph, self.deleted),
            earlier=EarlierFit.of(match, self.live.manifest.options, before.items, graph.items),
        )


FROM_SCRATCH = PriorWork()


def _matched(warm: WarmStart, before: Graph, graph: Graph, deleted: Vocabulary | None) -> WarmStart:
    """The warm start with its rows reordered by id for `graph`. Unknown nodes get zeros."""
    users = before.users.rows(graph.users)
    items = before.items.rows(graph.items)
    if deleted:  # a deleted user who came back under the same id starts afresh
        users = np.where(deleted.rows(graph.users) < 0, users, -1)
    known = np.concatenate([users, items]) >= 0
    nodes = warm.nodes[np.concatenate([users, items + len(before.users)])]
    nodes[~known] = 0
    # Copies, as the stored arrays are mapped read-only.
    return WarmStart(nodes, {name: np.array(a) for name, a in warm.shared.items()}, known)
