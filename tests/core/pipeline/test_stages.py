"""Each retriever, feature and rule on five items, without any training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from nearkin import Catalog, Neighbours, Run, Scale, Vocabulary
from nearkin.features.embedding_similarity import EmbeddingSimilarity
from nearkin.features.feature_set import FeatureSet
from nearkin.features.item_facts import ItemFacts
from nearkin.features.item_item_tables import LARGEST_VALUE, ItemItemTables
from nearkin.features.live_counts import LiveCounts
from nearkin.features.live_pairs import LivePairs
from nearkin.features.method_score import MethodScore
from nearkin.features.nearest_items import NearestItems
from nearkin.features.other_score import OtherScore
from nearkin.features.repeats import Repeats
from nearkin.features.text_similarity import TextSimilarity
from nearkin.features.user_facts import UserFacts
from nearkin.live.attributes import Attributes
from nearkin.pipeline.merge import merged_candidates
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.query.request import Cap
from nearkin.query.user_state import FADING_VIEW
from nearkin.retrievers.basket import BasketRetriever
from nearkin.retrievers.boosted import BoostedRetriever
from nearkin.retrievers.fresh import FreshRetriever
from nearkin.retrievers.item_item import ItemItemRetriever
from nearkin.retrievers.live_pairs import LivePairsRetriever
from nearkin.retrievers.method import MethodRetriever
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.popular_now import PopularNowRetriever
from nearkin.retrievers.repeat import RepeatRetriever
from nearkin.retrievers.repurchase import RepurchaseRetriever
from nearkin.retrievers.similar import SimilarRetriever
from nearkin.retrievers.vector import VectorRetriever
from nearkin.rules.boosts import BoostRule
from nearkin.rules.cap import CapRule
from nearkin.rules.dislikes import DislikeRule
from nearkin.rules.diversity import DiversityRule
from nearkin.shelves.repurchase import RepurchaseModel
from nearkin.shelves.together import Together
from nearkin.trained.vector_index import VectorIndex
from nearkin_plugins.indexes.exact import Exact
from stages import after_events, listed, ranking, serving_state, with_space

# Items 0 to 2 point one way, and 3 and 4 another.
KEYS = np.array([[1, 0], [0.9, 0.1], [0.6, 0.2], [0.1, 1], [-0.1, 0.9]], np.float32)
TITLES = "red kite", "red kite", "blue kite", "blue mug", "green mug"
INDEX = VectorIndex(Exact(), Exact().build(KEYS, Run()))
TABLE = sparse.csr_array(([3.0, 1.0, 2.0], ([0, 0, 1], [3, 4, 2])), (5, 5), dtype=np.float32)
CHART = PopularRetriever(np.array([1, 5, 0, 4, 2], np.float32), np.arange(5))
# After item 0, three people take item 3, and two take item 4. Two more take only item 3.
CLICKS = [(user, item) for user in range(1, 6) for item in (0, 4 if user < 3 else 3)]
CLICKS += [(6, 3), (7, 3), (8, 3)]


def asking(history, trained=5):
    """For a user with this history. The items from `trained` on are new."""
    return with_space(Query.example(history), serving_state(KEYS[:trained], TITLES).space)


def with_seen(query):
    return replace(query, eligible=np.ones(5, bool))


def only(*items):
    return np.isin(np.arange(5), items)


def vector():
    return VectorRetriever(INDEX), asking([0]), [1, 2, 3, 4]


def method():
    query = asking([0])
    lifting = replace(query.space, signals=(Neighbours(TABLE, Scale()),))
    return MethodRetriever(INDEX), with_space(query, lifting), [3, 1, 4, 2]


def item_item():
    return ItemItemRetriever(TABLE), Query.example([0, 1]), [3, 2, 4]


def chart():
    return CHART, Query.example([4]), [1, 3, 0, 2]


def popular_now():
    return PopularNowRetriever(), after_events(Query.example(), CLICKS), [3, 0, 4]


def live_pairs():
    return LivePairsRetriever(), after_events(Query.example([0]), CLICKS), [3, 4]


def repeat():
    return RepeatRetriever(), with_seen(Query.example([2, 2, 0, 4])), [2, 4, 0]


def repurchase():
    """With weights that read only how often the user had each item."""
    query = with_seen(Query.example([2, 0, 2, 4, 2, 0, 2, 0, 2]))
    model = RepurchaseModel.fit(query.user.events, 5)
    counting = replace(model, weights=np.eye(len(model.weights))[0])
    return RepurchaseRetriever(counting), query, [2, 0, 4]


def basket():
    staples = np.array([0, 0.2, 0.1, 0, 0], np.float32)
    return BasketRetriever(Together(TABLE, staples)), Query.example([0]), [3, 4, 1, 2]


def fresh():
    return FreshRetriever(), asking([0], trained=4), [4]


def similar():
    state = serving_state(KEYS, TITLES)
    retriever = SimilarRetriever(state.model, state.space, state.popularity, np.array([0]))
    return retriever, asking([0]), [1, 2, 3, 4]


every_retriever = pytest.mark.parametrize(
    "example",
    [
        *(vector, method, item_item, chart, popular_now, live_pairs),
        *(repeat, repurchase, basket, fresh, similar),
    ],
)


@every_retriever
def test_a_retriever_gives_its_best_first(example):
    retriever, query, expected = example()
    for count in 1, 2, 5:
        found = retriever.retrieve(query, count)
        assert found.items.tolist() == expected[:count]
        assert (np.diff(found.scores) <= 0).all()


@every_retriever
def test_a_retriever_gives_only_eligible_items(example):
    retriever, query, expected = example()
    assert retriever.retrieve(query.without(expected[:1]), 2).items.tolist() == expected[1:3]
    assert not len(retriever.retrieve(query.within(only()), 5))


@pytest.mark.parametrize(
    "retriever",
    [ItemItemRetriever(TABLE), LivePairsRetriever(), RepeatRetriever(), PopularNowRetriever()],
)
def test_without_any_event_there_is_nothing_to_retrieve(retriever):
    assert not len(retriever.retrieve(Query.example(), 5))


@pytest.mark.parametrize("example", [vector, method, item_item, live_pairs, basket, similar])
def test_the_reason_is_the_item_that_brought_it(example):
    retriever, query, expected = example()
    shares = retriever.reasons(query, np.array([2, 0]), np.array(expected[:1]))
    assert shares[0, 0] == 0 < shares[1, 0]


def test_each_boosted_group_gets_its_own_best():
    retriever = BoostedRetriever(CHART, {1.0: only(1, 3), 2.0: only(0, 2, 4)})
    assert retriever.retrieve(Query.example(), 1).items.tolist() == [1, 4]


def test_the_merge_adds_up_votes_and_keeps_places_for_the_new():
    query = asking([1], trained=4)
    trained = PopularRetriever(np.array([2, 0, 1, 3], np.float32), np.arange(5))
    retrievers = [trained, ItemItemRetriever(TABLE[:4, :4]), FreshRetriever()]
    assert merged_candidates(retrievers, [query])[0].tolist() == [2, 3, 0, 4]


def values_of(feature, query, items=range(5)):
    return feature.compute(CandidateSet(query, np.array(items)))


def tables():
    values = (TABLE.data[:, None] * LARGEST_VALUE / 4).astype(np.float16)
    return ItemItemTables(("next",), TABLE, values)


def test_the_method_score_is_the_product_of_the_vectors():
    assert values_of(MethodScore(), asking([0]))[0] == pytest.approx(KEYS @ KEYS[0])


def test_another_methods_score_is_zero_for_a_new_item():
    query = asking([0], trained=4)
    other = serving_state(2 * KEYS[:4], TITLES).model.score
    assert values_of(OtherScore(other), query)[0] == pytest.approx([*4 * KEYS[:4, 0], 0])


def test_nearest_items_sums_up_the_cosines_to_the_history_and_is_zero_for_a_new_item():
    directions = KEYS[:4] / np.linalg.norm(KEYS[:4], axis=1, keepdims=True)
    found = values_of(NearestItems(KEYS[:4]), asking([0, 1, 2, 3], trained=4))
    for item, direction in enumerate(directions):
        cosines = sorted(directions @ direction)
        expected = [cosines[-1], np.mean(cosines[-3:]), np.std(cosines)]
        assert found[:, item] == pytest.approx(expected, abs=1e-6)
    assert not found[:, 4].any()


def test_nearest_items_is_zero_without_a_history():
    assert values_of(NearestItems(KEYS), asking([])).tolist() == [[0] * 5] * 3


def test_embedding_similarity_is_the_mean_cosine_to_the_history():
    directions = KEYS / np.linalg.norm(KEYS, axis=1, keepdims=True)
    found = values_of(EmbeddingSimilarity.fit(KEYS), asking([0, 3]))
    assert found[0] == pytest.approx(directions @ directions[[0, 3]].mean(axis=0), abs=1e-5)


def test_text_similarity_grows_with_the_shared_words():
    found = values_of(TextSimilarity(), asking([0]))[0]
    assert found[[1, 3, 4]] == pytest.approx([1, 0, 0], abs=1e-5)
    assert 0 < found[2] < 1


def test_item_facts_are_zero_for_a_new_item():
    facts = ItemFacts(np.array([[1], [2], [3], [4]], np.float32))
    assert values_of(facts, asking([0], trained=4)).tolist() == [[1, 2, 3, 4, 0]]


def test_a_table_is_read_under_each_view_of_the_history():
    query = Query.example([0, 1])
    found = values_of(tables(), query)
    expected = query.user.recent.views @ TABLE.toarray()[:2] / 4
    assert found == pytest.approx(expected, abs=1e-3)
    assert found[FADING_VIEW, 2] > found[0, 2]


def test_repeats_count_the_users_own_events():
    assert values_of(Repeats(), Query.example([2, 2, 0]))[0].tolist() == [1, 0, 2, 0, 0]


def test_user_facts_are_the_same_for_every_item_but_say_which_is_new():
    found = values_of(UserFacts(), asking([0, 1], trained=4))
    assert found[0].tolist() == [0, 0, 0, 0, 1]
    assert not np.ptp(found[1:], axis=1).any()


def test_live_counts_tell_what_is_clicked():
    found = values_of(LiveCounts(), after_events(Query.example(), CLICKS))[0]
    assert found[3] > found[0] > found[4] > found[1] == found[2]


def test_live_pairs_tell_what_follows_the_history():
    found = values_of(LivePairs(), after_events(Query.example([0]), CLICKS))[0]
    assert found[3] > found[4] > found[1] == found[2]


@pytest.mark.parametrize("history", [[], [0], [4], [1, 4, 0, 0]])
@pytest.mark.parametrize(
    "feature",
    [
        *(MethodScore(), EmbeddingSimilarity.fit(KEYS), TextSimilarity(), Repeats(), UserFacts()),
        *(LiveCounts(), LivePairs(), ItemFacts(KEYS[:4])),
        ItemItemTables(("next",), TABLE[:4, :4], np.ones((2, 1), np.float16)),
    ],
    ids=lambda feature: feature.kind,
)
def test_a_feature_has_one_shape_for_any_history_and_ignores_other_candidates(feature, history):
    query = after_events(asking(history, trained=4), CLICKS)
    found = values_of(feature, query)
    assert found.shape == values_of(feature, asking([2], trained=4)).shape
    assert np.isfinite(found).all()
    assert values_of(feature, query, [4, 2]) == pytest.approx(found[:, [4, 2]], abs=1e-5)


def test_a_relative_feature_comes_as_a_root_and_as_a_share_of_the_best():
    features = FeatureSet({"facts": ItemFacts(KEYS), "score": MethodScore()})
    found = values_of(features, asking([1]), [0, 2])
    assert found.blocks == [("score", 1), ("score", 1), ("facts", 2)]
    scores = KEYS[[0, 2]] @ KEYS[1]
    assert found.values[:2] == pytest.approx(np.array([np.sqrt(scores), scores / scores[0]]))


BLOCKS = {0: 1.0, 1: 0.9, 2: 0.6}, {3: 0.5, 4: 0.1}


def ruled(rule, query=None, blocks=BLOCKS):
    return listed(rule.apply(query or asking([]), ranking(*blocks)))


def cap(most):
    items = Vocabulary.encode(list("abcde"))[0]
    catalog = Catalog(items, pa.table({"tags": [["x"], ["x", "y"], None, ["y"], ["x"]]}))
    return CapRule(Attributes(catalog, np.arange(5)), Cap("tags", most))


def test_a_boost_multiplies_and_what_it_lowers_waits_for_the_next_block():
    assert ruled(BoostRule({1.0: ~only(2), 1.6: only(2)}, (3, 2))) == [0, 2, 1, 3, 4]
    assert ruled(BoostRule({1.0: ~only(0), 0.2: only(0)}, (2, 3))) == [1, 2, 3, 0, 4]


@pytest.mark.parametrize("score", [0, -1])
def test_a_large_boost_lifts_an_item_without_a_score(score):
    rule = BoostRule({1.0: ~only(4), 1e9: only(4)}, (5,))
    assert ruled(rule, blocks=[{0: 1.0, 4: score}]) == [4, 0]


def test_a_cap_counts_each_value_of_a_list_across_blocks():
    assert ruled(cap(1)) == [0, 2, 3]
    assert ruled(cap(2)) == [0, 1, 2, 3]


def test_what_is_like_a_dislike_is_lowered():
    query = asking([])
    query = replace(query, user=replace(query.user, disliked=np.array([0])))
    assert ruled(DislikeRule(1.0), query, [{1: 0.9, 2: 0.6, 3: 0.5}]) == [3, 1, 2]


def test_diversity_brings_another_direction_forward():
    assert ruled(DiversityRule(1e-6)) == [0, 1, 2, 3, 4]
    assert ruled(DiversityRule(0.6))[:2] == [0, 3]


@pytest.mark.parametrize("rule", [cap(1), DislikeRule(1.0), BoostRule({2.0: only(1)}, (3, 2))])
def test_a_rule_takes_no_block_before_it_needs_one(rule):
    blocks = ranking(*BLOCKS)
    next(rule.apply(asking([]), blocks))
    assert listed(blocks) == [3, 4]
