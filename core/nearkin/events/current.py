"""A stored version, brought up to date."""

from nearkin.events.log import EventLog, Watermark, open_log
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.store.store import StoredModel


def load_current(
    stored: StoredModel, registry: Registry, url: str | None = None, version: int | None = None
) -> Model:
    """A version, by default the live one, with all that its log holds by now."""
    model = stored.load(registry, version)
    with open_log(stored, url) as log:
        bring_up_to_date(model, log)
    return model


def bring_up_to_date(model: Model, log: EventLog) -> Watermark:
    """Add to a model just loaded what it was not trained on, and say where the log ended."""
    changes = log.since(Watermark.of(model.manifest), every_item=True)
    changes.apply(model.recommender.live)
    return changes.until
