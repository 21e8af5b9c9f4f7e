"""The console's routes. The query key may look at every page, and only the admin key may act."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from nearkin.errors import NotFoundError
from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import Sessions
from nearkin_server.console import items, quality, trying, users, why
from nearkin_server.console.experiments import Experiments
from nearkin_server.console.login import log_in, log_out, login_form
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.placement_editor import PlacementEditor
from nearkin_server.console.placements import PlacementPages
from nearkin_server.console.rendering import failure_page
from nearkin_server.console.running import Running
from nearkin_server.console.visit import visited
from nearkin_server.http.guard import Endpoint
from nearkin_server.monitoring.quality import QualityMonitor
from nearkin_server.services.rpcs import Rpc
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.training.records import JobRecords


async def _lost(request: Request) -> Response:
    raise NotFoundError("There is no page at this address.")


NO_PAGE = Endpoint("GET", "", _lost, Role.QUERY, failure_page, takes_session=True)


@contextmanager
def console_endpoints(
    rpcs: Sequence[Rpc],
    models: LiveModels,
    records: JobRecords,
    monitor: QualityMonitor,
    settings: Settings,
) -> Iterator[list[Endpoint]]:
    sessions = Sessions(settings.access.keys, settings.store)
    endpoint = partial(Endpoint, fail=failure_page, takes_session=True)
    handlers = {rpc.method.name: rpc.handler for rpc in rpcs}
    running = Running(models, records, handlers, settings)
    experiments = Experiments(models, handlers)
    placements = PlacementPages(models)
    editor = PlacementEditor(handlers)
    pages = {
        "try": trying.show,
        "users": users.show,
        "items": items.show_all,
        "item": items.show_one,
        "map": items.show_map,
        "why": why.show,
        "placements": placements.show_all,
        "placement": placements.show_one,
        "quality": partial(quality.show, monitor),
        "experiments": experiments.show,
    }
    with closing(OpenVersions(models)) as open_versions:
        visit = partial(visited, models, open_versions)
        yield [
            endpoint("GET", "/login", login_form, Role.STRANGER),
            endpoint("POST", "/login", partial(log_in, sessions), Role.STRANGER),
            endpoint("POST", "/logout", partial(log_out, sessions), Role.QUERY),
            endpoint("GET", "/", running.models, Role.QUERY),
            endpoint("GET", "/jobs", running.jobs, Role.QUERY),
            endpoint("GET", "/models/{model}", running.versions, Role.QUERY),
            *(
                endpoint("GET", f"/models/{{model}}/{name}", partial(visit, page), Role.QUERY)
                for name, page in pages.items()
            ),
            endpoint("POST", "/models/{model}/promote", running.promote),
            endpoint("POST", "/models/{model}/rollback", running.rollback),
            endpoint("GET", "/models/{model}/experiments/start", partial(visit, experiments.ask)),
            endpoint(
                "POST", "/models/{model}/experiments/start", partial(visit, experiments.start)
            ),
            endpoint("POST", "/models/{model}/experiments/stop", experiments.stop),
            endpoint("GET", "/models/{model}/placements/edit", partial(visit, editor.ask)),
            endpoint("POST", "/models/{model}/placements/edit", partial(visit, editor.submit)),
            endpoint("POST", "/models/{model}/placements/remove", partial(visit, editor.remove)),
            endpoint("POST", "/jobs/cancel", running.cancel),
        ]
