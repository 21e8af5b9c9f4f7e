"""Exchanges a key for a session."""

import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin_server.access.keys import Keys, Role
from nearkin_server.access.sessions import COOKIE, LIFETIME, open_session
from nearkin_server.console.forms import read_form
from nearkin_server.console.rendering import page

_OWN_PAGE = re.compile(r"/(jobs|models/\w[!-~]*)")


async def log_in(keys: Keys, request: Request) -> Response:
    form = await read_form(request)
    key, wanted = form.get("key", "").strip(), form.get("next", "")
    if keys.role_of(key) is Role.STRANGER:
        request.state.role = Role.STRANGER
        return page(request, "login", 401, next=wanted, was_wrong=True)
    response = RedirectResponse(wanted if _OWN_PAGE.fullmatch(wanted) else "/", 303)
    if keys.admin is not None:
        secure = request.scope["scheme"] == "https"
        response.set_cookie(COOKIE, open_session(key), LIFETIME, httponly=True, secure=secure)
    return response


async def log_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response
