"""The files of a table with a history are refused in a bucket, as they are on disk."""

import pytest

import nearkin
from nearkin import InputError

ROWS = b"user,item\neva,pot\n"
LOGS = {"Delta": "_delta_log/0.json", "Hudi": ".hoodie/a", "Iceberg": "metadata/v1.metadata.json"}


@pytest.mark.parametrize("kind", LOGS)
def test_the_data_of_such_a_table_is_refused_however_it_is_named(bucket, kind):
    bucket.objects.put("lake/sales/data/day=1/0.csv", ROWS)
    bucket.objects.put(f"lake/sales/{LOGS[kind]}", b"{}")
    for place in ("sales/data", "sales/data/", "sales/data/*/*.csv", "sales", "**/*.csv"):
        with pytest.raises(InputError, match=f"{bucket.url}/lake/sales is a table of {kind}"):
            nearkin.read(f"{bucket.url}/lake/{place}")
    with pytest.raises(InputError, match=kind):
        nearkin.train({"user": ["eva"], "item": ["pot"]}, items=f"{bucket.url}/lake/sales/data")


def test_an_export_beside_such_a_table_is_read(bucket):
    bucket.objects.put("lake/export/0.csv", ROWS)
    bucket.objects.put("lake/metadata/notes.json", b"{}")
    bucket.objects.put("lake/sales/_delta_log/0.json", b"{}")
    assert len(nearkin.read(f"{bucket.url}/lake/export")) == 1
