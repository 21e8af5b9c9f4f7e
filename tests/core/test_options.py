from dataclasses import dataclass

import pytest

from nearkin import InputError, option
from nearkin.options import Configurable


@dataclass(frozen=True)
class Knobs(Configurable):
    name = "knobs"
    dim: int = option(8, "", minimum=1)
    rate: float | None = option(None, "", maximum=1)
    fast: bool = option(False, "")
    loss: str = option("bpr", "", choices=("bpr", "margin"))
    hidden_layers: tuple[int, ...] = option((4,), "", minimum=1)


def test_text_becomes_the_declared_type():
    given = {"dim": "3", "rate": "1e-2", "fast": "True", "hidden-layers": "5,6"}
    assert Knobs.configure(given) == Knobs(3, 0.01, True, "bpr", (5, 6))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("dim", "0", "at least 1"),
        ("dim", 2.5, "whole number"),
        ("dim", True, "whole number"),
        ("dim", None, "whole number"),
        ("rate", "nan", "a number"),
        ("rate", 2, "at most 1"),
        ("fast", "maybe", "true or false"),
        ("loss", "hinge", "one of bpr, margin"),
        ("hidden_layers", "4,0", "at least 1"),
        ("dims", 3, "Did you mean dim"),
    ],
)
def test_a_wrong_option_is_refused_with_what_it_takes(name, value, words):
    with pytest.raises(InputError, match=words):
        Knobs.configure({name: value})
