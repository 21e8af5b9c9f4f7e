"""The candidates that a client is given."""

import pytest

from nearkin_proto.messages import candidate


def test_a_value_of_none_is_left_out():
    assert dict(candidate("a", {"price": None, "score": 0}).values) == {"score": 0}


@pytest.mark.parametrize("values", [3.2, "ab", {"brand": "Acme"}])
def test_wrong_values_are_refused_with_their_candidate(values):
    with pytest.raises(TypeError, match="candidate 'a' must be numbers by name"):
        candidate("a", values)


def test_an_id_that_is_no_text_is_named():
    with pytest.raises(TypeError, match=r"must be a str.*got 17"):
        candidate(17)
