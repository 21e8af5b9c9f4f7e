"""Pages from templates. Every value is escaped, and the browser is told to run no script."""

import base64
import hashlib
from datetime import datetime
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import cookie_name
from nearkin_server.http.failures import Failure

# It stands in each page, so that the login page needs no route that is open to strangers.
_STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


def link(model: str, page: str = "", /, **query: object) -> str:
    """Ids go in the query, where `/` and `..` mean nothing."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"/models/{model}{page and '/'}{page}{given and '?'}{given}"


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
_TEMPLATES.globals |= {"style": Markup(_STYLE), "link": link}
_TEMPLATES.filters |= {
    "moment": _moment,
    "grouped": "{:,}".format,
    "points": lambda share: f"{100 * share:.2f}",
}


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    role = request.state.role
    frame = {
        "model": None,
        "is_stranger": role is Role.STRANGER,
        "is_admin": role is Role.ADMIN,
        "has_session": cookie_name(request) in request.cookies,
    }
    html = _TEMPLATES.get_template(f"{template}.html").render(frame | values)
    return HTMLResponse(html, status, _HEADERS)


def failure_page(request: Request, failure: Failure) -> Response:
    """A stranger gets the login page, in the place of the page that they asked for."""
    if failure.status != 401:
        return page(request, "failure", failure.status, failure=failure)
    here = request.scope["path"], request.scope["query_string"].decode("latin-1")
    wanted = "?".join(filter(None, here)) if request.method == "GET" else "/"
    return page(request, "login", 401, next=wanted, was_wrong=False)
