"""Files and requests have one limit on ids."""

import numpy as np
import pytest

import nearkin
from logs import log_of, planted, rows_of, write_csv
from nearkin.data.ids import LONGEST_ID
from nearkin_proto.messages import event, item
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR, SOURCE_TRAINED
from servers import ids, publish, serving


def url(size):
    """One that does not compress, as PostgreSQL's indexes would have it."""
    return ("https://shop.example/" + np.random.default_rng(size).bytes(size).hex())[:size]


@pytest.mark.parametrize(("size", "database"), [(303, "sqlite"), (LONGEST_ID, "postgres")])
def test_any_trained_id_can_be_named_in_a_request(request, tmp_path, size, database):
    events = request.getfixturevalue("postgres_url") if database == "postgres" else None
    long = url(size)
    rows = [row[:2] for row in rows_of(planted())] + [(long, long), (long, "i1"), ("u1", long)]
    log = nearkin.read(write_csv(log_of(*rows), tmp_path / "log.csv"))
    publish(tmp_path, nearkin.train(log, "popular"))
    with serving(tmp_path, events=events) as client:
        assert client.recommend(long).source == SOURCE_TRAINED
        assert client.record_events([event(long, long), event("u3", "i1")]).recorded == 2
        assert ids(client.recommend(only=[long])) == [long]
        client.upsert_items([item(long, hidden=True)])
        assert ids(client.recommend(only=[long])) == []
        assert client.delete_user(long).events_erased == 1
        assert client.recommend(long).source == SOURCE_POPULAR


def test_a_file_may_have_no_longer_id_than_a_request(tmp_path):
    rows = [("a", "x"), ("b", "y"), ("a", url(LONGEST_ID + 1))]
    with pytest.raises(nearkin.InputError, match=f"limit of {LONGEST_ID:,} bytes"):
        nearkin.read(write_csv(log_of(*rows), tmp_path / "log.csv"))
