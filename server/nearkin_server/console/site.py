"""Lists the routes of the web console, each with its page and the role that it needs.

The query key may look at every page, and only the admin key may act.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from nearkin.errors import NotFoundError
from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import Sessions
from nearkin_server.console import items, quality, try_page, users, why
from nearkin_server.console.experiments import ExperimentPages
from nearkin_server.console.login import log_in, log_out, login_form
from nearkin_server.console.model_pages import ModelPages
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.page_request import answer_for_model
from nearkin_server.console.placement_editor import PlacementEditor
from nearkin_server.console.placements import PlacementPages
from nearkin_server.console.rendering import failure_page
from nearkin_server.http.guard import Endpoint
from nearkin_server.monitoring.quality import QualityMonitor
from nearkin_server.services.rpcs import Rpc
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.training.records import JobRecords

_START_EXPERIMENT = "/models/{model}/experiments/start"
_EDIT_PLACEMENT = "/models/{model}/placements/edit"


async def _no_such_page(request: Request) -> Response:
    raise NotFoundError("There is no page at this address.")


NO_PAGE = Endpoint("GET", "", _no_such_page, Role.QUERY, failure_page, takes_session=True)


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
    model_pages = ModelPages(models, records, handlers, settings)
    experiments = ExperimentPages(models, handlers)
    placements = PlacementPages(models)
    editor = PlacementEditor(handlers)
    pages = {
        "try": try_page.show,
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
        for_model = partial(answer_for_model, models, open_versions)
        yield [
            endpoint("GET", "/login", login_form, Role.UNAUTHENTICATED),
            endpoint("POST", "/login", partial(log_in, sessions), Role.UNAUTHENTICATED),
            endpoint("POST", "/logout", partial(log_out, sessions), Role.QUERY),
            endpoint("GET", "/", model_pages.models, Role.QUERY),
            endpoint("GET", "/jobs", model_pages.jobs, Role.QUERY),
            endpoint("GET", "/models/{model}", model_pages.versions, Role.QUERY),
            *(
                endpoint("GET", f"/models/{{model}}/{name}", partial(for_model, page), Role.QUERY)
                for name, page in pages.items()
            ),
            # The rest need the admin key.
            endpoint("POST", "/models/{model}/promote", model_pages.promote),
            endpoint("POST", "/models/{model}/rollback", model_pages.rollback),
            endpoint("GET", _START_EXPERIMENT, partial(for_model, experiments.show_form)),
            endpoint("POST", _START_EXPERIMENT, partial(for_model, experiments.start)),
            endpoint("POST", "/models/{model}/experiments/stop", experiments.stop),
            endpoint("GET", _EDIT_PLACEMENT, partial(for_model, editor.show_form)),
            endpoint("POST", _EDIT_PLACEMENT, partial(for_model, editor.submit)),
            endpoint(
                "POST", "/models/{model}/placements/remove", partial(for_model, editor.remove)
            ),
            endpoint("POST", "/jobs/cancel", model_pages.cancel),
        ]
