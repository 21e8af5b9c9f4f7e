"""A training job's settings. Each field defines a command-line flag and a job file's key."""

from dataclasses import dataclass

from nearkin.options import Configurable, option


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Configurable):
    """The settings that decide the model. The inputs' digest and the `Train` RPC have them."""

    name = "training"
    include_seen: bool = option(False, "Offer users items that they already have, too.")
    split: str | None = option(
        None,
        "What to hold out; by time, where there are times.",
        choices=("time", "last", "random"),
    )
    ranker: bool | None = option(
        None, "Learn a ranker on top of the method, where that helps. By default only auto does."
    )
    tune: int = option(0, "Try so many settings of a method's options.", minimum=0)
    seed: int = option(0, "Seeds every random choice.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class RecipeSettings(ModelSettings):
    """`ModelSettings`, plus the settings that only the machine's operator may choose."""

    text_encoder: str | None = option(
        None, "A sentence encoder for search: a model of the Hugging Face hub, or a folder."
    )
    threads: int | None = option(None, "By default, one a core.", minimum=1)
    device: str = option("cpu", "cpu or cuda, for methods that use torch.")


@dataclass(frozen=True, kw_only=True)
class JobSettings(Configurable):
    """How a training run treats the model's existing versions."""

    name = "job"
    warm_start: bool = option(True, "Start from the live version's plan and factors.")
    retune: bool = option(False, "Search again, and start from nothing. It is never skipped.")
    skip_unchanged: bool = option(False, "Do nothing if data and settings are as they were.")
    keep: int = option(5, "How many of the newest versions to keep.", minimum=1)
