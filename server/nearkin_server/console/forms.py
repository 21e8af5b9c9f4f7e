"""Reads the fields that the console's forms and links send."""

from urllib.parse import parse_qsl

from starlette.requests import Request

from nearkin.errors import InputError
from nearkin_server.http.bodies import read_body
from nearkin_server.http.guard import is_from_own_page
from nearkin_server.statuses import ForbiddenError

_LARGEST_FORM = 16 << 10  # bytes
_MOST_DIGITS = 9  # of a version's or a page's number


async def read_form(request: Request, largest: int = _LARGEST_FORM) -> dict[str, str]:
    body = await read_body(request, largest)
    return dict(parse_qsl(body.decode(errors="replace")))


async def read_action(request: Request, largest: int = _LARGEST_FORM) -> dict[str, str]:
    """Read a form that changes something, provided that it comes from one of the console's pages.

    A browser sends the session's cookie with another site's form too, so the cookie proves nothing.
    """
    if not is_from_own_page(request):
        raise ForbiddenError("Only the console's own pages may ask for this. A program uses /v1.")
    return await read_form(request, largest)


def version_number(text: str | None) -> int | None:
    return _number(text, "version")


def page_number(request: Request) -> int:
    return _number(request.query_params.get("page"), "page") or 1


def _number(text: str | None, of: str) -> int | None:
    if not text:
        return None
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise InputError(f"{text[:40]!r} is not the number of a {of}.")
    return int(text)
