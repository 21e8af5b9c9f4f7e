"""The second half of `auto`: signals from the plugins, and a ranker over them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nearkin.data.graph import Graph
from nearkin.learning.lessons import FEWEST_CASES, Lessons, learn
from nearkin.plugin.roles import SignalMaker
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.likeness import Likeness
from nearkin.scoring.part import Sizes
from nearkin.scoring.ranker import Inputs, Ranker
from nearkin.scoring.ridge import with_fold_in
from nearkin.scoring.signal import Signal
from nearkin.training.fitting import blamed_on, limited

_TASTE = "taste"


def can_learn(run: Run) -> bool:
    replay = run.validation.replay if run.validation else None
    return replay is not None and len(replay) >= FEWEST_CASES


def with_ranker(
    first: Embedding,
    others: Mapping[str, Embedding],
    makers: Sequence[SignalMaker],
    lessons: Lessons | None,
    graph: Graph,
    run: Run,
) -> tuple[Embedding, Lessons | None]:
    """Without `lessons`, it learns them from `run.validation`, and has no ranker if none helps."""
    first = with_fold_in(first, graph, run.rng)
    replay = run.validation.replay if run.validation else None
    repeats = lessons.repeats if lessons else replay is not None and replay.include_seen
    signals: dict[str, Signal] = {"likeness": Likeness.of(first.keys)}
    signals |= {name: with_fold_in(other, graph, run.rng).score for name, other in others.items()}
    topics = dict.fromkeys(signals, _TASTE)
    for maker in (maker for maker in makers if repeats or not maker.for_repeats):
        run.progress(f"making the signal {maker.name}")
        with blamed_on(f"signal {maker.name}"):
            for name, signal in maker.make(graph, run).items():
                signals[name] = signal.checked(Sizes(len(graph.users), len(graph.items)))
                topics[name] = maker.topic
    inputs = Inputs(signals, len(graph.items), repeats)
    if lessons is None and replay is not None:
        with limited(run.threads):
            lessons = learn(replay, first.score, inputs, topics, run)
    if lessons is None:
        return first, None
    inputs = replace(inputs, signals={name: signals[name] for name in lessons.signals})
    return replace(first, ranker=Ranker(inputs, lessons.network), figures=lessons.figures), lessons
