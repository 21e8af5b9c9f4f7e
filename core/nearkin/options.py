"""Options, declared once as dataclass fields. The CLI, job files and RPCs derive from them."""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from nearkin.errors import InputError, PluginError, echo, suggest

T = TypeVar("T")


def option(
    default: T,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: tuple[str, ...] = (),
    search: tuple[Any, ...] = (),
) -> T:
    """Declare a field of a plugin as an option.

    Its type is `bool`, `int`, `float`, `str`, `tuple[int, ...]`, `tuple[str, ...]`,
    `dict[str, float]` or `dict[str, str]`, with `| None` if the default is None.
    The range includes its ends. `search` is what
    `train --tune` tries: the lowest and the highest number, or the values of another type.
    """
    allowed = {"minimum": minimum, "maximum": maximum, "choices": choices}
    declared = {"help": help, "search": search, **allowed}
    return dataclasses.field(default=default, metadata={"option": declared})


def _boolean(value: Any) -> bool:
    return {"true": True, "yes": True, "false": False, "no": False}[str(value).lower()]


def _integer(value: Any) -> int:
    return int(str(value))


def _number(value: Any) -> float:
    number = float(str(value))
    if not math.isfinite(number):
        raise ValueError(value)
    return number


def _text(value: Any) -> str:
    if not isinstance(value, str | numbers.Integral):
        raise TypeError(value)
    return str(value)


def _integers(value: Any) -> tuple[int, ...]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(_integer(part) for part in parts)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _texts_by_name(value: Any) -> dict[str, str]:
    if isinstance(value, str):
        value = value.split(",")
    pairs = value.items() if isinstance(value, Mapping) else (pair.rsplit("=", 1) for pair in value)
    return {str(name): str(text) for name, text in pairs}


def _numbers_by_name(value: Any) -> dict[str, float]:
    return {name: _number(text) for name, text in _texts_by_name(value).items()}


class _OptionType(NamedTuple):
    in_words: str
    parse: Callable[[Any], Any]  # raises KeyError, TypeError or ValueError for a wrong value


_OPTION_TYPES: dict[Any, _OptionType] = {
    bool: _OptionType("true or false", _boolean),
    int: _OptionType("a whole number", _integer),
    float: _OptionType("a number", _number),
    str: _OptionType("text", _text),
    tuple[int, ...]: _OptionType("whole numbers with commas between", _integers),
    tuple[str, ...]: _OptionType("text, or a list of texts", _texts),
    dict[str, float]: _OptionType("NAME=NUMBER", _numbers_by_name),
    dict[str, str]: _OptionType("NAME=TEXT", _texts_by_name),
}


def _single_values(value: Any) -> Iterable[Any]:
    """The entries of a parsed tuple or mapping, or else the value itself."""
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, tuple) else [value]


@dataclass(frozen=True)
class Option:
    """One declared option."""

    name: str
    type: Any
    default: Any
    help: str
    minimum: float | None
    maximum: float | None
    choices: tuple[str, ...]
    search: tuple[Any, ...]

    @property
    def is_numeric(self) -> bool:
        return self.type in (int, float)

    @property
    def takes(self) -> str:
        """The values that the option accepts, in words, for help and error messages."""
        if self.choices:
            words = "NAME=one of " if self.type == dict[str, str] else "one of "
            return words + ", ".join(self.choices)
        bounds = [
            f"{words} {bound:g}"
            for words, bound in (("at least", self.minimum), ("at most", self.maximum))
            if bound is not None
        ]
        return ", ".join([_OPTION_TYPES[self.type].in_words, *bounds])

    def parse(self, given: Any) -> Any:
        """Convert text or a value to the option's type. Raises `InputError` if not allowed."""
        if given is None and self.default is None:
            return None
        refusal = InputError(f"The option {self.name} takes {self.takes}; got {echo(given)}.")
        try:
            value = _OPTION_TYPES[self.type].parse(given)
        except (KeyError, TypeError, ValueError):
            raise refusal from None
        if not all(map(self.allows, _single_values(value))):
            raise refusal
        return value

    def allows(self, value: Any) -> bool:
        return (
            (not self.choices or value in self.choices)
            and (self.minimum is None or value >= self.minimum)
            and (self.maximum is None or value <= self.maximum)
        )


def options_of(owner: type) -> dict[str, Option]:
    """The options that a class declares, by name."""
    if any(isinstance(value, dataclasses.Field) for value in vars(owner).values()):
        raise PluginError(f"{owner.__name__} has options, so put @dataclass(frozen=True) above it.")
    hints = typing.get_type_hints(owner)
    options = {}
    for field in dataclasses.fields(owner):
        if "option" not in field.metadata:
            continue
        kind = hints[field.name]
        if typing.get_origin(kind) in (types.UnionType, typing.Union):
            kind = next(part for part in typing.get_args(kind) if part is not types.NoneType)
        if kind not in _OPTION_TYPES:
            raise PluginError(
                f"The option {field.name} of {owner.__name__} has the type {kind}. Use bool, int, "
                "float, str, tuple[int, ...], tuple[str, ...], dict[str, float] or dict[str, str]."
            )
        options[field.name] = Option(field.name, kind, field.default, **field.metadata["option"])
        _check_search(options[field.name], owner)
    return options


def _check_search(option: Option, owner: type) -> None:
    values = option.search
    is_range = not values or not option.is_numeric or (len(values) == 2 and values[0] < values[1])
    if not is_range or not all(map(option.allows, values)):
        raise PluginError(
            f"The option {option.name} of {owner.__name__} takes {option.takes}, so it cannot be "
            f"searched over {values}. For a number, give the lowest and the highest."
        )


@dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose options are parsed and checked when it is made."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        if not hasattr(self, "name"):
            raise PluginError(
                f'{type(self).__name__} has no name. Add a line such as name = "mine".'
            )
        for name, declared in options_of(type(self)).items():
            object.__setattr__(self, name, declared.parse(getattr(self, name)))

    @classmethod
    def configure(cls, values: Mapping[str, Any]) -> Self:
        """Make one from options that a user typed, refusing unknown ones."""
        known = options_of(cls)
        spelled = {key.replace("-", "_"): value for key, value in values.items()}
        for key in spelled:
            if key not in known:
                raise InputError(f"{cls.name} has no option {key}. {suggest(key, known)}")
        return cls(**spelled)

    def settings(self) -> dict[str, Any]:
        """The value of every option."""
        return {name: getattr(self, name) for name in options_of(type(self))}
