"""Logging in to the console and out of it. A login exchanges an API key for a session cookie."""

import asyncio
import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.errors import NearkinError, StoreError
from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import LIFETIME, Sessions, cookie_name
from nearkin_server.console.forms import read_form
from nearkin_server.console.rendering import failure_page, page
from nearkin_server.http.failures import Failure

_OWN_PAGE = re.compile(r"/(jobs|models/\w[!-~]*)")  # a login redirects to no other site
_WRONG_KEY = "That key is not one of this server's."


async def login_form(request: Request) -> Response:
    """The form is shown to a logged-in user too, who may want to switch to the other key."""
    return page(request, "login", next="/", problem="")


async def log_in(sessions: Sessions, request: Request) -> Response:
    form = await read_form(request)
    key = form.get("key", "").strip()
    wanted = form.get("next", "")
    if sessions.keys.role_of(key) is Role.UNAUTHENTICATED:
        request.state.role = Role.UNAUTHENTICATED
        return page(request, "login", 401, next=wanted, problem=_WRONG_KEY)
    response: Response = RedirectResponse(wanted if _OWN_PAGE.fullmatch(wanted) else "/", 303)
    if sessions.keys.admin is not None:
        failure = await _end_session(sessions, request, "logged in anew")
        response = failure or response
        secure = request.scope["scheme"] == "https"
        session = sessions.open(key)
        response.set_cookie(cookie_name(request), session, LIFETIME, httponly=True, secure=secure)
    return response


async def log_out(sessions: Sessions, request: Request) -> Response:
    failure = await _end_session(sessions, request, "logged out")
    response = failure or RedirectResponse("/", 303)
    response.delete_cookie(cookie_name(request))
    return response


async def _end_session(sessions: Sessions, request: Request, outcome: str) -> Response | None:
    """End the session that the request came with, if any. Gives a page only if that fails."""
    try:
        await asyncio.to_thread(sessions.end, request.cookies.get(cookie_name(request), ""))
    except NearkinError as error:
        unrecorded = StoreError(
            f"This browser is {outcome}, but the store cannot record it. {error} "
            "A copy of its old cookie works until it expires, or until the key is changed."
        )
        return failure_page(request, Failure.of(unrecorded))
    return None
