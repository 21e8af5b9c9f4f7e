"""Exchanges a key for a session."""

import asyncio
import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.errors import StoreError
from nearkin_server.access.keys import Role
from nearkin_server.access.sessions import LIFETIME, Sessions, cookie_name
from nearkin_server.console.forms import read_form
from nearkin_server.console.rendering import failure_page, page
from nearkin_server.http.failures import Failure

_OWN_PAGE = re.compile(r"/(jobs|models/\w[!-~]*)")


async def login_form(request: Request) -> Response:
    """Also for one who is logged in, and wants the other key."""
    return page(request, "login", next="/", was_wrong=False)


async def log_in(sessions: Sessions, request: Request) -> Response:
    form = await read_form(request)
    key, wanted = form.get("key", "").strip(), form.get("next", "")
    if sessions.keys.role_of(key) is Role.STRANGER:
        request.state.role = Role.STRANGER
        return page(request, "login", 401, next=wanted, was_wrong=True)
    response = RedirectResponse(wanted if _OWN_PAGE.fullmatch(wanted) else "/", 303)
    if sessions.keys.admin is not None:
        secure = request.scope["scheme"] == "https"
        session = sessions.open(key)
        response.set_cookie(cookie_name(request), session, LIFETIME, httponly=True, secure=secure)
    return response


async def log_out(sessions: Sessions, request: Request) -> Response:
    response: Response = RedirectResponse("/", 303)
    try:
        await asyncio.to_thread(sessions.end, request.cookies.get(cookie_name(request), ""))
    except StoreError as error:
        response = failure_page(request, Failure.of(error))
    response.delete_cookie(cookie_name(request))
    return response
