from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import nearkin
from logs import routes
from nearkin import Catalog, Equal, InputError, Range
from nearkin.data.updates import Event
from nearkin.query.request import Request
from updates import Following

LOG = routes()
BRAND = Equal("brand", "b3")


@cache
def trained(method):
    numbers = [int(item[1:]) for item in LOG.items]
    attributes = {"brand": [f"b{n % 7}" for n in numbers], "price": list(map(float, numbers))}
    options = {"budget": 0} if method == "auto" else {"dim": 8}
    catalog = Catalog(LOG.items, pa.table(attributes))
    return nearkin.train(LOG, method, items=catalog, threads=1, **options)


@pytest.fixture(scope="module", params=["auto", "als"])
def model(request, tmp_path_factory):
    model = Following(trained(request.param), tmp_path_factory.mktemp("events"))
    model.log.record([Event("u2", model.recommend("u2").items[0], effect=nearkin.Effect.DISLIKE)])
    return model


@pytest.mark.parametrize("user", ["u1", "u2", "a stranger"])
@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"diversity": 0.5},
        {"cap": ("brand", 9)},
        {"boosts": [(BRAND, 3), (Range("price", None, 99), 0.2)], "diversity": 0.2},
    ],
)
def test_pages_add_up_to_one_list(model, user, asked):
    for k in 7, 130:
        pages = [model.recommend(user, k, offset=offset, **asked).items for offset in (0, k)]
        assert pages[0] + pages[1] == model.recommend(user, 2 * k, **asked).items
    assert model.recommend(user, offset=300, **asked).items == []
    [page] = model.recommender.recommend_each([user], Request(k=130, offset=130, **asked))
    assert model.recommender.items.ids(page.items) == pages[1]


@pytest.mark.parametrize("user", ["u1", "u2", "a stranger"])
def test_a_boost_scales_the_scores_of_its_items_and_never_lowers_one(model, user):
    whole = model.recommend(user, 300)
    assert model.recommend(user, 300, boosts=[(BRAND, 1)]) == whole
    meets = {item for item in whole.items if int(item[1:]) % 7 == 3}
    ranks = []
    for factor in 0.01, 1, 1.5, 20, 1e300:
        answer = model.recommend(user, 300, boosts=[(BRAND, factor)])
        ranks.append([rank for rank, item in enumerate(answer.items) if item in meets])
        assert model.recommend(user, boosts=[(BRAND, factor)]).items == answer.items[:10]
    assert (np.diff(ranks, axis=0) <= 0).all()
    assert ranks[-1] == list(range(len(meets)))
    wanted = {i: s if i not in meets else s * 2 if s > 0 else s / 2 for i, s, _ in whole}
    doubled = model.recommend(user, 300, boosts=[(BRAND, 2)])
    found = {item: score for item, score, _ in doubled}
    if model.trained.ranker and whole.source != "popular":
        # The boost brings more candidates, among which the chances are shared.
        ratios = [found[item] / wanted[item] for item in whole.items[:50]]
        assert max(ratios) / min(ratios) < 1.05
    else:
        assert found == pytest.approx(wanted, rel=1e-4, abs=1e-5 * whole.scores[0])


@pytest.mark.parametrize("factor", [0, -1, float("nan"), float("inf")])
def test_a_factor_must_be_above_zero(factor):
    with pytest.raises(InputError, match=r"boosts\[0\].factor must be above 0"):
        trained("als").recommend("u1", boosts=[(BRAND, factor)])
