"""Renders the console's templates. Every value is escaped, and no script runs but ours."""

import base64
import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from nearkin.experiments.traffic import arm_title, who_answers
from nearkin.query.request import Request as ListRequest
from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import cookie_name
from nearkin_server.http.failures import Failure


def _digest(text: str) -> str:
    """The hash by which a Content Security Policy allows an inline style or script."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


# Both are inlined in each page, so that the login page needs no file that is open without a key.
_STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
_SCRIPT = files(__package__).joinpath("live_update.js").read_text("utf-8")
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_digest(_STYLE)}; script-src {_digest(_SCRIPT)}; "
        "img-src data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
}
_NOT_DONE = "Your session had ended, so nothing was done. Log in, and then do it again."
_SCHEME_AND_HOST = re.compile(r"^https?://[^/]*")


def link(model: str, page: str = "", /, **query: object) -> str:
    """The address of a model's page. Ids go in the query, where `/` and `..` mean nothing."""
    path = f"/models/{model}/{page}" if page else f"/models/{model}"
    return path + _query(query)


def _here(request: Request, **changes: object) -> str:
    """This page, with these parts of its query changed."""
    query = {name: request.query_params.getlist(name) for name in request.query_params}
    return request.url.path + _query(query | changes)


def _query(parts: Mapping[str, object]) -> str:
    filled = {name: value for name, value in parts.items() if value not in (None, "")}
    query = urlencode(filled, doseq=True)
    return f"?{query}" if query else ""


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _moment(time: str | datetime, pattern: str = "%d %b %Y, %H:%M UTC") -> str:
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return parsed.strftime(pattern).removeprefix("0")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "link": link}
_TEMPLATES.globals["who_answers"] = who_answers
_TEMPLATES.globals["default_k"] = ListRequest.k
_TEMPLATES.filters |= {
    "arm_title": arm_title,
    "moment": _moment,
    "counted": _counted,
    "grouped": "{:,}".format,
    "points": lambda share: f"{100 * share:.2f}",
}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Render a template with `values`, and with what the frame around every page needs."""
    role = request.state.role
    frame = {
        "model": None,
        "here": partial(_here, request),
        "asked": request.query_params,
        "is_logged_out": role < Role.QUERY,
        "is_admin": role is Role.ADMIN,
        "has_session": cookie_name(request) in request.cookies,
    }
    html = _TEMPLATES.get_template(f"{template}.html").render(frame | values)
    return HTMLResponse(html, status, _HEADERS)


def failure_page(request: Request, failure: Failure) -> Response:
    """The page of an error. Without a valid key it is the login page, which then leads back."""
    if failure.status != 401:
        return page(request, "failure", failure.status, failure=failure)
    if request.method == "GET":
        path = request.scope["path"]
        query = request.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return page(request, "login", 401, next=wanted, problem="")
    page_with_button = request.headers.get("referer", "")
    wanted = _SCHEME_AND_HOST.sub("", page_with_button)
    problem = "" if request.scope["path"] == "/logout" else _NOT_DONE
    return page(request, "login", 401, next=wanted, problem=problem)
