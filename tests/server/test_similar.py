"""Similar items over gRPC. In the model, the item `iN` has the taste N % 6 and the price N."""

from nearkin_proto.messages import between, equal
from servers import ids, refused


def tastes(reply):
    return {int(item[1:]) % 6 for item in ids(reply)}


def test_pages_of_similar_items_make_one_list(client):
    pages = [ids(client.similar_items("i0", 40, offset=offset)) for offset in (0, 40, 80, 120)]
    whole = ids(client.similar_items("i0", 200))
    assert [item for page in pages for item in page] == whole
    assert len(whole) == 119


def test_a_boost_multiplies_the_scores_of_similar_items(client):
    best, *_, tenth = client.similar_items("i0").items
    price = int(tenth.id[1:])
    boosted = client.similar_items("i0", boosts=[(between("price", price, price), 4)]).items
    assert [(one.id, one.score) for one in boosted[:2]] == [
        (tenth.id, 4 * tenth.score),
        (best.id, best.score),
    ]


def test_the_shelf_with_one_seed_is_similar_items(client):
    assert ids(client.recommend(history=["i0"], shelf="similar")) == ids(client.similar_items("i0"))


def test_each_of_several_seeds_has_a_say_and_none_is_listed(client):
    seeds = ["i0", "i1"]
    reply = client.recommend(k=20, history=seeds, shelf="similar", explain=True)
    assert tastes(reply) == {0, 1}
    assert not set(seeds) & set(ids(reply))
    assert all(one.because[0] == f"i{int(one.id[1:]) % 6}" for one in reply.items)
    filtered = client.recommend(history=seeds, shelf="similar", filter=equal("shelf", "s1"))
    assert tastes(filtered) == {1}


def test_the_shelf_needs_a_seed(client):
    with refused("INVALID_ARGUMENT", "needs a history"):
        client.recommend("u1", shelf="similar")
