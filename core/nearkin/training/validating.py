"""Chooses the plan of a training, and measures it on held-out data.

A plan is the method with its tuned options, and the ranker. Searching for one is slow, so a
retraining follows the live version's plan, and searches again only if that has gone stale.
"""

from dataclasses import dataclass, field, replace

from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.errors import StoreError
from nearkin.manifest import Bought, Quality
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Progress
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan, RankerPlan, SearchRecord
from nearkin.training.fitting import limited
from nearkin.training.holdout import Holdout
from nearkin.training.measuring import Probe, quality_of
from nearkin.training.prior_work import PriorWork
from nearkin.training.recipe import Recipe
from nearkin.training.replanning import Situation, StalePlanError, check_quality, check_traits
from nearkin.training.tuning import Tuned, Tuner

_RANKER = "a ranker"
_WORTH_ITS_COST = 1.005  # a costlier plan must reach this multiple of the usual plan's NDCG


@dataclass(frozen=True)
class Validated:
    """A plan, and how it did on the held-out data. A log too small for that has only a method."""

    embedder: Embedder
    ranker: RankerPlan | None = None
    is_live: bool = False  # whether the ranker reads the live counters
    figures: dict[str, float] = field(default_factory=dict)
    quality: Quality | None = None
    probe: Probe | None = None  # sampled lists, against which the fit to all the data is checked
    search: SearchRecord | None = None  # the search that found the plan
    follows_plan: bool = False  # True if that search was an earlier training's
    search_reason: str = ""  # why it searched again, though a version is live
    model: TrainedModel | None = None  # the measured one; only if the validator `keeps_model`
    bought: Bought | None = None  # what a raised budget added in this search
    warnings: tuple[str, ...] = ()  # of methods that failed in a costlier plan, which was not kept

    @property
    def ndcg(self) -> float:
        assert self.quality is not None
        return self.quality.model["ndcg@20"]


@dataclass(frozen=True)
class Validator:
    recipe: Recipe
    registry: Registry
    catalog: Catalog
    prior_work: PriorWork
    progress: Progress
    keeps_model: bool = False

    def validate(self, log: Interactions, dates: Floats | None) -> Validated:
        situation = Situation.of(log, dates, self.recipe, self.registry)
        live = self.recipe.ranks.agreed(self.prior_work.live_plan())  # only rank 0 has the store
        reason = live.why_none
        if live.plan is not None:
            try:
                return self._follow_live_plan(situation, live.plan, live.quality)
            except StalePlanError as stale:
                reason = str(stale)
        return self._search_new_plan(situation, reason)

    def _follow_live_plan(
        self, situation: Situation, plan: Plan, live: Quality | None
    ) -> Validated:
        """Fit and measure by the live version's plan. Raises `StalePlanError` to give it up."""
        search = plan.search
        assert search is not None
        situation.check_against(search)
        embedder = self.recipe.embedder(self.registry)
        holdout = self.recipe.holdout(situation.log, self.catalog, embedder, search.measured_below)
        if holdout is None:
            raise StalePlanError("the data is too little to measure the live version's plan on")
        check_traits(holdout, search)
        try:
            tuned = self._tuner(holdout).follow(embedder, plan)
        except (StalePlanError, StoreError):
            raise
        except Exception as error:
            if self.recipe.ranks.size > 1:  # the other processes may not have failed
                raise
            # A search can leave a broken method out, or slim one that no longer has the memory.
            failure = f"{type(error).__name__}: {error}".rstrip(".")
            raise StalePlanError(f"the live version's plan failed with {failure}") from None
        validated = self._measure(tuned, holdout)
        assert validated.quality is not None
        check_quality(validated.quality, search.quality, live)
        return replace(validated, search=search, follows_plan=True)

    def _search_new_plan(self, situation: Situation, reason: str) -> Validated:
        """Tune from the start. `reason` says why the live version's plan was not followed."""
        embedder = self.recipe.embedder(self.registry)
        holdout = self.recipe.holdout(situation.log, self.catalog, embedder)
        if holdout is None:
            return Validated(embedder)
        if reason:
            self.progress(f"searching again: {reason}")
        # With a raised budget, search at the usual cost first, and then try to beat that plan.
        frugal = embedder.frugal(holdout.data.graph)
        validated = self._measure(self._tuner(holdout).tune(frugal or embedder), holdout)
        if frugal is not None:
            validated = self._spend_budget(embedder, validated, holdout, situation.log)
        assert validated.quality is not None
        is_whole = not validated.embedder.fit_warnings and not validated.warnings
        search = situation.record(holdout, validated.quality, is_whole=is_whole)
        return replace(validated, search=search, search_reason=reason)

    def _spend_budget(
        self, embedder: Embedder, usual: Validated, holdout: Holdout, log: Interactions
    ) -> Validated:
        """Search on from the usual plan, and keep the costlier plan only if it measures better."""
        richer = embedder.richer(usual.embedder, holdout.data.graph, self.recipe.run(self.progress))
        tried = tuple(richer.additions)
        if holdout.split == "random" and holdout.ranker_steps is None:
            same_split = self.recipe.holdout(log, self.catalog, embedder, always_with_ranker=True)
            if same_split is not None and same_split.ranker_steps is not None:
                holdout = same_split
                tried += (_RANKER,)
        if not tried:
            return replace(usual, bought=Bought((), (), usual.ndcg))

        self.progress(f"spending the budget on {' and '.join(tried)}")
        validated = self._measure(self._tuner(holdout).tune(richer), holdout)
        kept = tuple(validated.embedder.additions)
        if validated.ranker is not None and usual.ranker is None:
            kept += (_RANKER,)
        bought = Bought(tried, kept, usual.ndcg, validated.ndcg)
        if kept and validated.ndcg > _WORTH_ITS_COST * usual.ndcg:
            return replace(validated, bought=bought)
        failures = set(validated.embedder.fit_warnings).difference(usual.embedder.fit_warnings)
        return replace(usual, bought=replace(bought, kept=()), warnings=tuple(sorted(failures)))

    def _tuner(self, holdout: Holdout) -> Tuner:
        return Tuner(holdout, self.recipe, self.registry, self.prior_work, self.progress)

    def _measure(self, tuned: Tuned, holdout: Holdout) -> Validated:
        with limited(1):  # a request's work is too small to share among threads
            quality = quality_of(tuned.model, holdout, self.progress)
            probe = None if holdout.items_turn_over else Probe.of(tuned.model, holdout.measuring)
        embedder = tuned.embedder.under_ranker(tuned.ranker.features if tuned.ranker else None)
        is_live = tuned.model.counters is not None
        validated = Validated(embedder, tuned.ranker, is_live, tuned.figures, quality, probe)
        return replace(validated, model=tuned.model) if self.keeps_model else validated
