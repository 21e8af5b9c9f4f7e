"""The console's routes. The query key may look at every page, and only the admin key may act."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import Sessions
from nearkin_server.console.browsing import Browsing
from nearkin_server.console.login import log_in, log_out
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.rendering import failure_page
from nearkin_server.console.running import Running
from nearkin_server.http.guard import Endpoint
from nearkin_server.services.rpcs import Rpc
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.training.records import JobRecords


@contextmanager
def console_endpoints(
    rpcs: Sequence[Rpc], models: LiveModels, records: JobRecords, sessions: Sessions
) -> Iterator[list[Endpoint]]:
    endpoint = partial(Endpoint, fail=failure_page, takes_session=True)
    running = Running(models, records, {rpc.method.name: rpc.handler for rpc in rpcs})
    with closing(OpenVersions(models)) as open_versions:
        browsing = Browsing(models, open_versions)
        yield [
            endpoint("POST", "/login", partial(log_in, sessions), Role.STRANGER),
            endpoint("POST", "/logout", partial(log_out, sessions), Role.QUERY),
            endpoint("GET", "/", running.models, Role.QUERY),
            endpoint("GET", "/jobs", running.jobs, Role.QUERY),
            endpoint("GET", "/models/{model}", running.versions, Role.QUERY),
            endpoint("GET", "/models/{model}/users", browsing.users, Role.QUERY),
            endpoint("GET", "/models/{model}/items", browsing.items, Role.QUERY),
            endpoint("GET", "/models/{model}/item", browsing.item, Role.QUERY),
            endpoint("GET", "/models/{model}/map", browsing.map, Role.QUERY),
            endpoint("POST", "/models/{model}/promote", running.promote),
            endpoint("POST", "/models/{model}/rollback", running.rollback),
            endpoint("POST", "/jobs/cancel", running.cancel),
        ]
