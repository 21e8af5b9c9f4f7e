"""Attributes as replies show them."""

import numpy as np
import pyarrow as pa

from nearkin import Catalog, Vocabulary
from nearkin.live.attributes import Attributes
from nearkin.live.descriptions import descriptions

ROWS = np.arange(2)


def test_lists_stay_lists_missing_values_are_left_out_and_upserts_show():
    table = pa.table({"tags": [["a"], None], "price": [float("nan"), 2.0]})
    attributes = Attributes(Catalog(Vocabulary.encode(["x", "y"])[0], table), ROWS)
    names = ["tags", "price", "unknown"]
    assert descriptions(attributes, ROWS, names) == [{"tags": ["a"]}, {"price": 2}]
    changed = attributes.with_values([(0, {"price": 5.0}), (1, {"price": None})])
    assert descriptions(changed, ROWS, names) == [{"tags": ["a"], "price": 5}, {}]
