"""What is recorded after training: how it moves the lists, and what it cannot do to them."""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

import nearkin
from nearkin import Effect, Shelf
from nearkin.data.updates import START, Event, ItemChange
from nearkin.query.request import Request
from news import (
    HOUR,
    SECTIONS,
    TRAINED_HOURS,
    articles,
    clicks,
    end_of,
    events,
    go_on,
    news,
    publications,
)
from updates import Following

LATER = 3  # hours after the training
NOW = end_of(TRAINED_HOURS + LATER)
READERS = [f"u{number}" for number in range(40)]


def some_time_later(folder, **training):
    site = Following(news(**training), folder)
    go_on(site.log, LATER)
    return site


def writes(chance):
    """Hours of the site's life in small writes, among which is every odd sort of entry."""
    for hour in range(TRAINED_HOURS, TRAINED_HOURS + LATER):
        fresh = publications(hour, hour + 1)
        read = events(hour, hour + 1)
        yield "upsert", fresh[:4]  # the others are read before they are described
        while read:
            count = chance.randint(1, 40)
            yield "record", read[:count]
            yield odd_write(chance, chance.choice(read[:count]))
            del read[:count]
        yield "upsert", fresh[4:]


def odd_write(chance, usual):
    return chance.choice(
        [
            ("record", [usual, replace(usual, user="newcomer")]),
            ("record", [replace(usual, effect=chance.choice(list(Effect)))]),
            ("record", [replace(usual, user="late", time=usual.time - 40 * HOUR)]),
            ("record", [replace(usual, item=f"typo{chance.randrange(3)}", by_token=True)]),
            ("upsert", [ItemChange(usual.item, {"title": chance.choice(SECTIONS)})]),
            ("upsert", [ItemChange(usual.item, hidden=chance.random() < 0.5)]),
            ("delete_user", usual.user),
        ]
    )


@pytest.mark.parametrize("titles", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_same_log_gives_the_same_lists_however_it_was_batched(seed, titles, tmp_path):
    chance = random.Random(seed)
    eager = Following(news(titles=titles), tmp_path)
    lazy = Following(news(titles=titles), tmp_path)
    for method, argument in writes(chance):
        getattr(eager.log, method)(argument)
        eager.recommend(chance.choice(READERS))
        if chance.random() < 0.2:
            lazy.recommend()
    at_once = replace(news(titles=titles), updates=eager.log.after_training(START))

    active = clicks(TRAINED_HOURS, TRAINED_HOURS + LATER).user.tolist()
    users = [*chance.sample(active, 8), "u1", "newcomer", "late", None]
    latest = articles(TRAINED_HOURS, TRAINED_HOURS + LATER).item.tolist()
    requests = [Request(user, 30) for user in users]
    for shelf in None, *Shelf:
        requests.append(Request(users[0], 30, history=chance.sample(latest, 2), shelf=shelf))
    expected = at_once.recommender.recommend(requests)
    for reader in eager, lazy:
        for request, answer in zip(requests, expected, strict=True):
            [found] = reader.recommender.recommend([request])
            assert found.items == answer.items, request
            assert found.scores == pytest.approx(answer.scores, rel=1e-3, abs=1e-6)


def five_hundred_pages():
    """The oldest articles, which nobody reads any more, and pages that nobody has read."""
    pages = [f"a{number}" for number in range(200)] + [f"page{number}" for number in range(300)]
    random.Random(0).shuffle(pages)
    return [Event("visitor", page, time=NOW + 2 * step) for step, page in enumerate(pages)]


def a_bot():
    pages = np.random.default_rng(0).choice([one.item for one in five_hundred_pages()], 50_000)
    return [Event("bot", str(page), time=NOW + step / 10) for step, page in enumerate(pages)]


def an_event_dated_next_year():
    return [Event("prophet", "page0", time=time.time() + 366 * 24 * HOUR)]


class Disturbance(NamedTuple):
    outlier: Callable
    before: list  # the anonymous list, trending, and then each reader's
    after: list


@pytest.fixture(
    scope="module",
    params=product([five_hundred_pages, a_bot, an_event_dated_next_year], [True, False]),
    ids=lambda pair: pair[0].__name__ + "-titles" * pair[1],
)
def disturbance(request, tmp_path_factory):
    outlier, titles = request.param
    site = some_time_later(tmp_path_factory.mktemp("log"), titles=titles)
    if titles:
        site.log.upsert([ItemChange(f"page{n}", {"title": f"archive {n}"}) for n in range(300)])
    requests = [Request(), Request(shelf=Shelf.TRENDING), *map(Request, READERS)]
    before = [answer.items for answer in site.recommender.recommend(requests)]
    site.log.record(outlier())
    after = [answer.items for answer in site.recommender.recommend(requests)]
    return Disturbance(outlier, before, after)


def test_one_visitor_changes_neither_trending_nor_the_anonymous_list(disturbance):
    touched = {event.item for event in disturbance.outlier()}
    for before, after in zip(disturbance.before[:2], disturbance.after[:2], strict=True):
        assert set(after) == set(before)
        assert not touched.intersection(after)


def test_one_visitor_leaves_nine_tenths_of_other_readers_lists(disturbance):
    lists = zip(disturbance.before[2:], disturbance.after[2:], strict=True)
    assert np.mean([len({*before} & {*after}) for before, after in lists]) >= 9


def test_an_anonymous_user_gets_what_is_read_now(tmp_path):
    latest = set(articles(TRAINED_HOURS, TRAINED_HOURS + LATER).item)
    assert len(latest.intersection(some_time_later(tmp_path).recommend().items)) >= 5


def test_one_event_on_an_id_outside_the_table_leaves_a_newcomer_the_popular_list(tmp_path):
    site = some_time_later(tmp_path, titles=True)
    site.log.record([Event("newcomer", "mistyped", time=NOW)])
    [own, anonymous] = site.recommender.recommend([Request("newcomer"), Request()])
    assert (own.items, own.source) == (anonymous.items, "popular")


def test_an_article_rises_as_the_fans_of_its_section_read_it(tmp_path):
    site = some_time_later(tmp_path)
    site.log.upsert([ItemChange("scoop", {"title": SECTIONS[0], "section": "s0"})])
    fans = [f"u{number}" for number in range(0, 520, len(SECTIONS))]
    others = fans[100:]
    ranks = []
    for readers in [], fans[:3], fans[3:100]:
        site.log.record([Event(fan, "scoop", time=NOW) for fan in readers])
        ranks.append(np.mean([site.recommend(fan, 400).items.index("scoop") for fan in others]))
    assert ranks == sorted(ranks, reverse=True)
    assert ranks[-1] < 2


def test_a_later_training_on_a_news_log_goes_live(tmp_path):
    nearkin.save(news(), tmp_path)
    assert nearkin.save(news(), tmp_path) == 2
    assert nearkin.save(news(until=TRAINED_HOURS + 6), tmp_path) == 3


def test_the_refit_is_not_asked_about_articles_that_nobody_reads_any_more():
    assert news().manifest.metrics.refit is None


def ndcg_in_service(model, folder, every):
    """NDCG@20 over the hours that follow: one click in so many is asked for before it comes."""
    site = Following(model, folder)
    gains = []
    for hour in range(TRAINED_HOURS, TRAINED_HOURS + 6):
        site.log.upsert(publications(hour, hour + 1))
        for event, *others in np.reshape(events(hour, hour + 1), (-1, every)):
            if event.item not in site.recommender.history(event.user):
                listed = site.recommend(event.user, 20).items
                rank = listed.index(event.item) if event.item in listed else np.inf
                gains.append(1 / np.log2(rank + 2))
            site.log.record([event, *others])
    return np.mean(gains)


def test_the_report_predicts_the_service_with_and_without_a_ranker(tmp_path_factory):
    models = news(), news(ranker=False)
    reported = [model.manifest.metrics.model["ndcg@20"] for model in models]
    served = [
        ndcg_in_service(models[0], tmp_path_factory.mktemp("log"), every=2),
        ndcg_in_service(models[1], tmp_path_factory.mktemp("log"), every=10),
    ]
    assert reported[0] == pytest.approx(served[0], rel=0.15)
    assert reported[0] > reported[1]
    assert served[0] > served[1]


def test_both_are_measured_on_the_same_steps():
    ranked = news().manifest.metrics
    plain = news(ranker=False).manifest.metrics
    assert ranked.replayed
    assert plain.replayed
    assert ranked.clicked_lately.figures == pytest.approx(plain.clicked_lately.figures, rel=0.1)
    assert ranked.clicked_lately.lead > 0
