"""The commands that write to the event log, which a server follows.

The event log is the database of all that happens between trainings: users' events, changes to the
attributes of items and users (upserts), deletions of users, and merges of their ids.
"""

from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nearkin.cli import flags, output
from nearkin.cli.attributes import parse_value
from nearkin.cli.config import Config
from nearkin.errors import suggest
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.events.log import EventLog
    from nearkin.live.id_normalizer import IdNormalizer

Items = Annotated[list[str], typer.Argument(metavar="ITEM...", help="Item ids.")]
Users = Annotated[list[str], typer.Argument(metavar="USER...", help="User ids.")]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="An attribute; A|B is a list, and no value clears it. Repeatable.",
    ),
]


def record(
    user: Annotated[str, typer.Argument(metavar="USER", help="A user's id, known or new.")],
    chosen: Items,
    weight: Annotated[float, typer.Option(help="The weight of each event.")] = 1.0,
    kind: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Such as view or purchase.")
    ] = None,
    effect: Annotated[
        Literal["dislike", "undo"] | None, typer.Option(help="For events that are no likes.")
    ] = None,
    value: Annotated[
        float | None, typer.Option(help="What each event earned, for an experiment's report.")
    ] = None,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Such as a device or a country. Repeatable."),
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Record that a user has just used some items. It counts at once, and in later training."""
    from nearkin.data.effects import Effect
    from nearkin.data.updates import Event
    from nearkin.store.store import Store

    stated_effect = Effect[(effect or "like").upper()]
    event_context = flags.key_values(context)
    new_events = [
        Event(user, item, weight, kind, effect=stated_effect, value=value, context=event_context)
        for item in chosen
    ]
    normalizer = _id_normalizer(store, model, [user, *chosen])
    if normalizer:
        new_events = normalizer.events(new_events)
    with _open_log(store, model, events) as log:
        print(f"Events recorded: {log.record(new_events)}")
    stored = Store(store).model(model)
    if kind and stored.live() is not None:
        untrained = stored.load(Registry()).trained.weighting.count_untrained(new_events)
        if untrained:
            print(
                f"The training data lacks the type of {untrained} of them. They count once you "
                f"train with --event-effect {output.printable(kind)}=like."
            )


def upsert(
    chosen: Items,
    settings: Attributes = None,
    hidden: Annotated[
        bool | None, typer.Option("--hide/--show", help="A hidden item appears in no list.")
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Add items, change their attributes, or hide or show them."""
    from nearkin.data.updates import ItemChange
    from nearkin.events.checks import check_kinds
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current

    live = load_current(Store(store).model(model), Registry(), events).recommender
    catalog = live.trained.catalog
    typed = flags.key_values(settings).items()
    values = {name: parse_value(name, text, catalog) for name, text in typed}
    changes = [ItemChange(item, values, hidden) for item in live.id_normalizer.items(chosen)]
    changes = [catalog.as_read(change) for change in changes]
    check_kinds(changes, catalog)
    with _open_log(store, model, events) as log:
        log.upsert(changes)
    print(f"Items changed: {len(changes)}")
    new_ids = live.items.count_new(change.item for change in changes)
    if new_ids:
        print(f"New ids: {new_ids}")
    attributes = live.items.attributes
    _print_new_attributes(attributes.new_names(changes), attributes.names)


def upsert_user(
    users: Users,
    settings: Attributes = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Set attributes of users, known or new."""
    from nearkin.data.updates import UserChange
    from nearkin.pipeline.user_records import checked_user_changes
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current

    live = load_current(Store(store).model(model), Registry(), events).recommender
    typed = flags.key_values(settings).items()
    values = {name: parse_value(name, text, live.trained.user_table) for name, text in typed}
    changes = checked_user_changes([UserChange(user, values) for user in users], live.trained)
    with _open_log(store, model, events) as log:
        log.upsert_users(changes)
    print(f"Users changed: {len(changes)}")
    attributes = live.state.user_attributes
    _print_new_attributes(attributes.new_names(changes), attributes.names)


def _print_new_attributes(new: list[str], known: list[str]) -> None:
    """An upsert may bring a new attribute, but a new name is as often a mistyped one."""
    for name in new:
        hint = f" {suggest(name, known)}" if known else ""
        print(output.printable(f"New attribute: {name}.{hint}"))


def delete_user(
    users: Users,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Erase users' events and attributes, and leave them out of serving and training."""
    normalizer = _id_normalizer(store, model, users)
    with _open_log(store, model, events) as log:
        for user in users:
            spellings = {user, *normalizer.users([user])} if normalizer else {user}
            erased = sum(map(log.delete_user, spellings))
            print(output.printable(f"User {user} is deleted. Logged events erased: {erased}"))


def merge_users(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="The id that gives way, such as a visitor's.")
    ],
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="The id that stays, such as a member's.")
    ],
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Give a member all that was and will be recorded under a visitor's id."""
    normalizer = _id_normalizer(store, model, [source, target])
    if normalizer:
        source, target = normalizer.users([source, target])
    with _open_log(store, model, events) as log:
        is_new = log.merge_users(source, target)
    if is_new:
        print(output.printable(f"User {source} is merged into {target}."))
    else:
        print(output.printable(f"Users {source} and {target} were one user already."))


def adopt_log(
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Go on with a new or another event log, where a model's own is lost or its store is new."""
    from nearkin.events.copying import logged_models
    from nearkin.events.database import Database
    from nearkin.store import log_owner
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    with closing(Database(stored.storage.root, events)) as database:
        if model not in logged_models(database):
            stored.require()
        log_owner.adopt_log(stored, database)
    print(f"The model {model} goes on with the event log {database.name}.")
    print("Send the deletions and item changes that it lacks again.")


def _id_normalizer(store: str, model: str, ids: list[str]) -> "IdNormalizer | None":
    """The live version's id normalizer, or None if all ids are clean, which saves loading it."""
    from nearkin.data.vocabulary import is_clean
    from nearkin.live.id_normalizer import IdNormalizer
    from nearkin.store.store import Store

    if all(map(is_clean, ids)):
        return None
    return IdNormalizer(Store(store).model(model).load(Registry()).trained.graph)


def _open_log(store: str, model: str, url: str | None) -> AbstractContextManager["EventLog"]:
    from nearkin.store.store import Store
    from nearkin.store.with_log import open_log

    stored = Store(store).model(model)
    stored.require()
    return open_log(stored, url)
