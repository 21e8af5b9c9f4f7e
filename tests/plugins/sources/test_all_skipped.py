"""A log without a usable row is refused with advice that works."""

import pytest

from exports import reading_of
from nearkin import InputError

LOG = {"user_id": [*"aab"], "item_id": [*"xyx"]}
EMPTY = ["", "", ""]


@pytest.mark.parametrize(
    ("columns", "role", "value"),
    [
        ({"user_id": EMPTY, "user_pseudo_id": [*"ppq"]}, "user", "user_pseudo_id"),
        ({"user_id": EMPTY, "email": [*"ppq"], "order_id": [*"112"]}, "user", "email"),
        ({"user_id": EMPTY, "email": EMPTY, "order_id": [*"112"]}, "user", "none"),
        ({"item_id": ["(not set)"] * 3, "item_name": [*"mnm"]}, "item", "item_name"),
        ({"rating": [0, 0, 0]}, "weight", "none"),
        ({"status": ["refunded"] * 3}, "status", "none"),
    ],
)
def test_the_refusal_names_a_flag_that_reads_the_log(columns, role, value):
    with pytest.raises(InputError, match=f"Every row .* give --{role} {value}"):
        reading_of(LOG | columns)
    assert len(reading_of(LOG | columns, **{role: value}).interactions) == 3
