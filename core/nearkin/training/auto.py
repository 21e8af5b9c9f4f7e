"""`auto`, the default method: it fits the candidate methods, and picks or blends the best.

A "candidate" here is an embedding method, not an item. `Auto` takes those whose estimated cost fits
a budget of CPU-seconds and the free memory. It fits each, and blends their scores greedily by
"merit", a smoother kind of NDCG on validation data. A candidate's "share" is its weight in the
blend.

Where a ranker will learn from the log's order, the default fit is "lean": one candidate, with short
vectors. With a raised budget, training first searches at the usual cost (`frugal`), and then adds
what the rest affords (`richer`). `ranks` are the processes of a distributed training.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.data.graph import Graph
from nearkin.errors import InputError, NearkinError, PluginError, suggest
from nearkin.options import option, options_of
from nearkin.plugin.candidates import Candidates
from nearkin.plugin.earlier_fit import EarlierFit
from nearkin.plugin.hooks import hookimpl
from nearkin.plugin.roles import Cost, Embedder, Plugins
from nearkin.plugin.run import Checkpoint, Run, quiet
from nearkin.plugin.validation import Validation
from nearkin.ranks import Spread
from nearkin.scoring.blend import blend, can_blend, score_scale
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.ridge import with_fold_in
from nearkin.training.fitting import fit, lacking, room_to_fit

_SECONDS = 100  # the usual budget, in estimated CPU-seconds, is this plus the next
_SECONDS_A_MILLION_PAIRS = 6  # for each million user-item pairs
_LEANER_DIMS = [512, 256, 128, 64, 32, 16]  # vector lengths to try when over the budget
_DIM_UNDER_A_RANKER = 128  # the ranker's signals capture most of what longer vectors would
_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)  # shares that are tried for a further candidate
_WORTH_BLENDING = 1.003  # a blend must reach this multiple of the merit without it


@dataclass(frozen=True)
class Auto(Embedder):
    """Fits the default candidates that its budget allows, and picks or blends them on validation
    data. A candidate's own options are set as `spectral.trend=0.5`.
    """

    name = "auto"
    bipartite_only = True
    spread = Spread.USERS

    budget: float | None = option(
        None,
        "Estimated CPU-seconds for the candidates; by default 100, plus 6 a million pairs. With "
        "more, slow methods and a ranker over them are tried, and kept if they help.",
        minimum=0,
    )
    dim: int | None = option(None, "Length of each vector. It rules out a blend.", minimum=1)
    ranker: bool = option(True, "Whether to learn a ranker, where the log has order and it helps.")
    also: str | None = option(None, "More methods to blend or to rank by, with commas between.")
    without: str | None = option(None, "Signals to leave out, with commas between.")
    candidates: tuple[Embedder, ...] = ()
    shares: tuple[float, ...] = ()  # of each candidate in the score, once they are chosen
    failures: tuple[str, ...] = ()  # a warning for each candidate that crashed
    is_frugal: bool = False  # True while it searches as if no budget were set
    # Once a raised budget has picked the candidates: those of them that are tuned already.
    settled: tuple[str, ...] | None = None

    @classmethod
    def among(cls, plugins: Plugins, values: Mapping[str, Any]) -> Self:
        """Configured from a user's options, with the default candidates among these methods."""
        known = {method.name: method for method in plugins.methods if method is not cls}
        signals = [maker.name for maker in plugins.signals]
        for key, names in ("also", [*known]), ("without", signals):
            for name in set(_names(values.get(key))).difference(names):
                raise InputError(f"{key} names {name}, which is unknown. {suggest(name, names)}")
        also = _names(values.get("also"))
        offered = {n: m for n, m in known.items() if m.default_candidate or n in also}
        settings: dict[str, dict[str, Any]] = {name: {} for name in ("", *offered)}
        for key, value in values.items():
            name, _, own_key = key.rpartition(".")
            if name not in settings:
                raise InputError(f"auto has no candidate {name}. {suggest(name, offered)}")
            settings[name][own_key] = value
        auto = cls.configure(settings[""])
        candidates = tuple(
            method.configure(settings[name])
            for name, method in sorted(offered.items())
            if auto.dim is None or "dim" in options_of(method)
        )
        return replace(auto, candidates=candidates)

    def settings(self) -> dict[str, Any]:
        """Auto's settings, with each candidate's settings and, once it is chosen, its share."""
        settings = super().settings()
        for place, method in enumerate(self.candidates):
            share = {"share": self.shares[place]} if self.shares else {}
            settings |= {f"{method.name}.{k}": v for k, v in (share | method.settings()).items()}
        return settings

    def following(self, options: Mapping[str, Any]) -> Self:
        chosen = _by_candidate(options)
        offered = {method.name: method for method in self.candidates}
        candidates = tuple(offered[name].following(own) for name, own in chosen.items())
        shares = tuple(own["share"] for own in chosen.values())
        return replace(self, candidates=candidates, shares=shares)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        """A candidate that crashes is left out, unless it was asked for or is the last one."""
        try:
            return self._fit_candidates(graph, run)
        except _CandidateError as failure:
            name, error = failure.args
        others = tuple(method for method in self.candidates if method.name != name)
        is_needed = self.shares or name in _names(self.also) or run.ranks.size > 1
        if is_needed or not others:
            raise error
        warning = f"The method {name} failed, so auto left it out. {type(error).__name__}: {error}"
        run.progress(warning)
        del error  # its frames hold the arrays of the fit
        return replace(self, candidates=others, failures=(*self.failures, warning)).fit(graph, run)

    def _fit_candidates(self, graph: Graph, run: Run) -> Embedding:
        """Fit the affordable candidates, choose their shares unless those are given, and blend."""
        methods = self.candidates
        is_lean = False
        if not self.shares and self.settled is None:
            methods = self._affordable(graph, run)
            is_lean = methods != self._affordable(
                graph, replace(run, for_ranker=False, progress=quiet)
            )
        if run.validation is None and not self.shares:
            methods = methods[:1]  # there is nothing to choose by
        parts = []
        for method in methods:
            own_run = replace(_own_run(method, run), is_lean=is_lean)
            if method.name in (self.settled or ()):
                own_run = replace(own_run, validation=None)
            with _as_candidate(method):
                parts.append(fit(method, graph, own_run))
        shares = list(self.shares) or [1.0]
        if run.validation is not None and len(parts) > 1:
            run.progress("choosing among " + ", ".join(method.name for method in methods))
            shares = _choose(parts, run.validation, may_blend=self.dim is None)
        chosen = sorted((n for n, share in enumerate(shares) if share), key=lambda n: -shares[n])
        embedding = _mix([parts[n] for n in chosen], [shares[n] for n in chosen], graph, run)
        # The candidates whose scores a ranker gets as features. The `spare` ones have no share.
        signals = [
            n
            for n in range(len(parts))
            if run.for_ranker and n != chosen[0] and self._ranks_by(methods[n], parts[n], shares[n])
        ]
        spare = [n for n in signals if not shares[n]]
        resolved = {
            "candidates": tuple(replace(methods[n], **parts[n].options) for n in chosen + spare),
            "shares": tuple(shares[n] for n in chosen + spare),
            "failures": self.failures,
        }
        others = {methods[n].name: parts[n] for n in signals}
        return replace(embedding, options=resolved, warm=None, others=others, is_lean=is_lean)

    def check_spread(self, able: Iterable[str]) -> None:
        if self.also:
            raise InputError("Several ranks fit one method. Leave out the option also.")

    @property
    def wants_ranker(self) -> bool:
        return self.ranker

    @property
    def signals_left_out(self) -> Collection[str]:
        return _names(self.without)

    @property
    def fit_warnings(self) -> Collection[str]:
        return self.failures

    def under_ranker(self, features: Collection[str] | None) -> Self:
        """Without the candidates that have no share, unless the ranker reads a feature of theirs.

        Such a feature is named `method`, or `method: aspect`.
        """
        are_read = {feature.partition(": ")[0] for feature in features or ()}
        pairs = zip(self.candidates, self.shares, strict=True)
        kept = [(method, share) for method, share in pairs if share or method.name in are_read]
        candidates, shares = zip(*kept, strict=True)
        return replace(self, candidates=candidates, shares=shares, ranker=features is not None)

    def frugal(self, graph: Graph) -> Self | None:
        """Several ranks fit one method, so there a budget only lengthens its vectors."""
        if graph.ranks.size > 1 or self.budget is None or self.budget <= _usual_seconds(graph):
            return None
        return replace(self, is_frugal=True)

    def richer(self, found: Self, graph: Graph, run: Run) -> Self:
        run = replace(run, for_ranker=found.ranker, progress=quiet)
        usual = replace(self, is_frugal=True)._affordable(graph, run)
        names = [method.name for method in usual]
        offered = self.candidates
        if _is_lean(graph, run):  # the quick methods would add little to the ranker's signals
            slow = (m for m in offered if m.needs_budget and m.name not in names)
            offered = (*usual, *slow)
        affordable = replace(self, candidates=offered)._affordable(graph, run)
        added = {method.name: method for method in affordable if method not in usual}
        settled = {method.name: method for method in found.candidates if method.name not in added}
        candidates = (*settled.values(), *added.values())
        return replace(self, candidates=candidates, settled=tuple(settled), failures=found.failures)

    @property
    def additions(self) -> Collection[str]:
        if self.settled is None:
            return ()
        return [method.name for method in self.candidates if method.name not in self.settled]

    def _ranks_by(self, method: Embedder, part: Embedding, share: float) -> bool:
        """Whether a candidate besides the leading one is offered to a ranker as a feature.

        Each is under a raised budget, and in a refit, whose ranker may read any. Otherwise that is
        only worth the time for one outside the blend, if it was asked for or cannot be blended.
        """
        if self.shares or self.settled is not None:
            return True
        return not share and (method.name in _names(self.also) or not can_blend([part]))

    def _affordable(self, graph: Graph, run: Run) -> tuple[Embedder, ...]:
        """The preferred candidate, with shorter vectors if need be, and others within the budget.

        The budget is checked against estimates, not a clock, so that the choice is repeatable.
        """
        usual = _usual_seconds(graph)
        budget = None if self.is_frugal else self.budget
        seconds = usual if budget is None else budget
        memory = room_to_fit(run)
        wanted = [
            m
            for m in self.candidates
            if m.name in _names(self.also)
            or ((seconds > usual or not m.needs_budget) and not lacking(m, graph))
        ]
        alone = run.ranks.size == 1
        able = [with_dim(m, self.dim) for m in wanted if alone or m.spread is Spread.USERS]
        costs = [(method, cost) for method in able if (cost := _cost(method, graph)) is not None]
        if not costs:
            raise InputError("auto has no candidate among the plugins. Name one with --method.")
        (first, _), *others = sorted(costs, key=lambda c: (-c[0].preference, c[1].seconds))
        chosen: list[Embedder] = []
        dims = _LEANER_DIMS if first.settings().get("dim", 0) is None else []
        if budget is None and _is_lean(graph, run):
            longest = min(_DIM_UNDER_A_RANKER, *graph.matrix.shape)
            others = []
            if dims:
                first = with_dim(first, longest)
                dims = [dim for dim in dims if dim < longest]
        for method, cost in _slimmed(first, dims, graph, seconds, memory), *others:
            if chosen and method.name not in _names(self.also):
                method, cost = _within(method, cost, graph, seconds, memory)
            if not chosen or (cost.seconds <= seconds and cost.memory <= memory):
                chosen.append(method)
                seconds -= cost.seconds
                memory -= cost.memory / 2  # its result stays in memory
        if chosen[0] is not first:
            run.progress(f"shortening the vectors of {first.name} to fit the budget and the memory")
        if not alone:  # ranks differ in their data and memory, so they must agree on one choice
            name, dim = run.ranks.agreed((chosen[0].name, chosen[0].settings().get("dim")))
            return tuple(with_dim(method, dim) for method in able if method.name == name)
        asked = {m.name: m for m in able if m.name in _names(self.also)}
        return *chosen, *(m for name, m in asked.items() if all(c.name != name for c in chosen))


class _CandidateError(Exception):
    """Its arguments are a candidate's name, and what that raised."""


@contextmanager
def _as_candidate(method: Embedder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, NearkinError) and not isinstance(error, PluginError):
            raise  # a wrong option or a full disk is not the method's fault
        raise _CandidateError(method.name, error) from None


def _cost(method: Embedder, graph: Graph) -> Cost | None:
    with _as_candidate(method):
        return method.cost(graph)


def _usual_seconds(graph: Graph) -> float:
    return float(_SECONDS + _SECONDS_A_MILLION_PAIRS * graph.matrix.nnz / 1e6)


def _is_lean(graph: Graph, run: Run) -> bool:
    """Whether short vectors will do, since a ranker is to learn from the log's order."""
    return run.for_ranker and _seems_ordered(graph)


def _seems_ordered(graph: Graph) -> bool:
    """Whether the log has order. Times are tried first, as building histories takes memory."""
    return (graph.times is not None and bool(np.ptp(graph.times))) or graph.has_order


def _names(listed: object) -> list[str]:
    return [name.strip() for name in str(listed or "").split(",") if name.strip()]


def with_dim(method: Embedder, dim: int | None) -> Embedder:
    has_one = dim is not None and "dim" in method.settings()
    return replace(method, dim=dim) if has_one else method  # type: ignore[call-arg]


def _slimmed(
    method: Embedder, dims: Iterable[int], graph: Graph, seconds: float, memory: float
) -> tuple[Embedder, Cost]:
    """The variant with the longest vectors within the budget, or else the one of least memory."""
    variants = [method, *(with_dim(method, dim) for dim in dims)]
    costs = [(variant, cost) for variant in variants if (cost := variant.cost(graph))]
    fitting = (c for c in costs if c[1].seconds <= seconds and c[1].memory <= memory)
    return next(fitting, min(costs, key=lambda c: c[1].memory))


def _within(
    method: Embedder, cost: Cost, graph: Graph, seconds: float, memory: float
) -> tuple[Embedder, Cost]:
    """The method's variant for so many seconds, unless that would not fit in the memory."""
    with _as_candidate(method):
        variant = method.within(seconds, graph)
    variant_cost = _cost(variant, graph) or cost
    if variant_cost.memory > memory:
        return method, cost
    return variant, variant_cost


def _own_run(method: Embedder, run: Run) -> Run:
    """A run with a fresh generator and its own checkpoint, so no other candidate affects it."""
    seeds = run.rng.bit_generator.seed_seq
    checkpoint = None
    if run.checkpoint is not None and run.ranks.rank == 0:  # the other ranks get a copy from rank 0
        path = run.checkpoint.path
        checkpoint = Checkpoint(path.with_stem(f"{path.stem}-{method.name}"))
    rng = np.random.default_rng(seeds)  # type: ignore[arg-type]
    earlier = run.earlier and _own_earlier_fit(method, run.earlier)
    return replace(run, rng=rng, checkpoint=checkpoint, earlier=earlier)


def _own_earlier_fit(method: Embedder, earlier: EarlierFit) -> EarlierFit | None:
    """A candidate's part of an earlier blend, if it had one."""
    chosen = _by_candidate(earlier.options)
    blended = [name for name, options in chosen.items() if options.get("share")]
    if method.name not in blended:
        return None
    return earlier.of_part(blended.index(method.name), len(blended), chosen[method.name])


def _by_candidate(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Group auto's `candidate.option` settings by candidate, keeping their order."""
    chosen: dict[str, dict[str, Any]] = {}
    for key, value in options.items():
        name, _, own_key = key.rpartition(".")
        if name:
            chosen.setdefault(name, {})[own_key] = value
    return chosen


def _choose(parts: list[Embedding], validation: Validation, may_blend: bool) -> list[float]:
    """Each part's weight in a greedy blend: 1 for the best, and 0 for one that does not help."""
    pools = [Candidates.of(validation, part) for part in parts]
    ranking = sorted(range(len(parts)), key=lambda n: -pools[n].merit(pools[n].own_scores))
    if not _clearly_beats(pools[ranking[0]], pools[0]):
        ranking.sort(key=bool)  # the preferred one leads
    pool = pools[ranking[0]]
    shares = {ranking[0]: 1.0}
    total = pool.own_scores / score_scale(parts[ranking[0]], validation.graph)
    for rival in ranking[1:] if may_blend else ():
        if can_blend([parts[n] for n in (*shares, rival)]):
            scores = pool.scores(parts[rival], validation) / score_scale(
                parts[rival], validation.graph
            )
            merit, share = max((pool.merit(total + w * scores), w) for w in _WEIGHTS)
            blended = total + share * scores
            is_clear = pool.is_better(pool.merits(blended), pool.merits(total))
            if is_clear and merit > _WORTH_BLENDING * pool.merit(total):
                shares[rival] = share
                total = blended
    return [shares.get(n, 0.0) for n in range(len(parts))]


def _clearly_beats(one: Candidates, other: Candidates) -> bool:
    """Compare two pools by their own scores. A user missing from a pool has no hit, so gets 0."""
    users = np.union1d(one.users, other.users)
    merits = np.zeros((2, len(users)))
    for row, pool in zip(merits, (one, other), strict=True):
        row[users.searchsorted(pool.users)] = pool.merits(pool.own_scores)
    return one.is_better(*merits)


def _mix(parts: list[Embedding], shares: list[float], graph: Graph, run: Run) -> Embedding:
    """Blend the parts by their shares, on the score scale of the first part."""
    if len(parts) == 1:
        return parts[0]
    scales = np.array([score_scale(part, graph) for part in parts])
    parts = [with_fold_in(part, graph, run.rng) for part in parts]
    return blend(parts, list(shares * (scales[0] / scales)))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Auto]
