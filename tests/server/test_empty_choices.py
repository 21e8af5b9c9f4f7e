"""`only` with no items, as from a stock query that found none."""

import pytest

from servers import publish, serving, trained
from web import fetch


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    publish(store := tmp_path_factory.mktemp("store"), trained())
    with serving(store, http_port=0) as client:
        yield client.url


@pytest.mark.parametrize(("path", "body"), [("recommend", {}), ("similar-items", {"item": "i1"})])
@pytest.mark.parametrize(("only", "count"), [([], 0), (["i7"], 1), (None, 10)])
def test_an_empty_only_allows_no_item_and_null_allows_all(url, path, body, only, count):
    reply = fetch(f"{url}/v1/{path}", body | {"only": only})
    assert len(reply.json["items"]) == count


def test_each_request_of_a_batch_has_its_own(url):
    reply = fetch(f"{url}/v1/recommend-batch", {"requests": [{}, {"only": []}, {"k": 3}]})
    assert [len(line["items"]) for line in reply.lines] == [10, 0, 3]
