"""`nearkin versions`"""

from dataclasses import asdict

from nearkin.cli import flags, output
from nearkin.errors import NotFoundError
from nearkin.manifest import Manifest


def versions(
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
) -> None:
    """List a model's versions, and mark the live one."""
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    manifests, live = {n: stored.manifest(n) for n in stored.versions()}, stored.live()
    if not manifests:
        raise NotFoundError(f"The store {store} has no model {model}. Run `nearkin train DATA`.")
    if as_json:
        output.print_json(
            [{"version": n, "live": n == live, **asdict(m)} for n, m in manifests.items()]
        )
        return
    output.print_table(
        ["version", "", "created", "method", "events", "users", "items", "ndcg@20", "popularity"],
        ([n, "live" if n == live else "", *_cells(m)] for n, m in manifests.items()),
    )


def _cells(manifest: Manifest) -> list[object]:
    data, quality = manifest.data, manifest.metrics
    figures = ["", ""]
    if quality is not None:
        figures = [f"{100 * row['ndcg@20']:.2f}" for row in (quality.model, quality.popularity)]
    return [manifest.created, manifest.method, data.events, data.users, data.items, *figures]
