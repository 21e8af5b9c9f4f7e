"""The second half of `auto`: signals from the plugins, and a ranker over them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy import sparse

from nearkin.data.graph import Graph
from nearkin.learning.lessons import FEWEST_CASES, Lessons, learn
from nearkin.plugin.roles import SignalMaker
from nearkin.plugin.run import Run
from nearkin.ranking.servable import Servable
from nearkin.scoring.clue import Clue
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.likeness import Likeness
from nearkin.scoring.links import Links
from nearkin.scoring.neighbours import checked_table
from nearkin.scoring.opinion import Opinion
from nearkin.scoring.part import Sizes
from nearkin.scoring.ranker import Inputs
from nearkin.scoring.ridge import with_fold_in
from nearkin.scoring.wording import Wording
from nearkin.training.fitting import blamed_on

_FEWEST_ON_A_RANK = 20


def can_learn(run: Run) -> bool:
    replay = run.validation.replay if run.validation else None
    cases = run.ranks.gather(len(replay or ()))
    return sum(cases) >= FEWEST_CASES and min(cases) >= _FEWEST_ON_A_RANK


def with_ranker(
    first: Servable,
    others: Mapping[str, Embedding],
    makers: Sequence[SignalMaker],
    lessons: Lessons | None,
    graph: Graph,
    run: Run,
) -> tuple[Servable, Lessons | None]:
    """Without `lessons`, it learns them from `run.validation`, and has no ranker if none helps."""
    replay, size = run.validation.replay if run.validation else None, len(graph.items)
    repeats = lessons.repeats if lessons else replay is not None and replay.include_seen
    clues: dict[str, Clue] = {"likeness": Likeness.of(first.score.match.keys[:])}
    clues |= {name: Opinion(with_fold_in(e, graph, run.rng).score) for name, e in others.items()}
    tables, topics = {}, dict.fromkeys(clues, "taste")
    if first.texts is not None and first.texts.width:
        clues["wording"], topics["wording"] = Wording(), "text"
    for maker in (maker for maker in makers if repeats or not maker.for_repeats):
        run.progress(f"making the signal {maker.name}")
        with blamed_on(f"signal {maker.name}"):
            for name, signal in maker.make(graph, run).items():
                topics[name] = maker.topic
                if isinstance(signal, Clue):
                    clues[name] = signal.checked(Sizes(len(graph.users), size))
                else:
                    tables[name] = checked_table("a table", signal, size)
    if lessons is not None:  # the network reads these, even one that all the data does not give
        nothing = sparse.csr_array((size, size), dtype="f")
        tables = {name: tables.get(name, nothing) for name in lessons.tables}
    inputs = Inputs(Links.of(tables, size), clues, repeats)
    del tables
    ordered = replace(first, events=replace(graph.histories, baskets=None))
    if lessons is None and replay is not None:
        lessons = learn(replay, ordered, inputs, topics, run)
    if lessons is None:
        return first, None
    return replace(ordered, ranker=lessons.ranker(inputs)), lessons
