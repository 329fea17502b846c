"""Logging in and out."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from fourview.errors import PermanentError, RetriableError
from fourview.web.context import Context, Shared, address
from fourview.web.sessions import COOKIE

router = APIRouter()


@router.get("/login")
def form(request: Request, context: Shared, then: str = "/") -> Response:
    if request.state.user or not context.settings.users:
        return RedirectResponse(_own(then), 303)
    return context.render(request, "login", problem=None)


@router.post("/login")
async def log_in(request: Request, context: Shared, then: str = "/") -> Response:
    fields = dict(parse_qsl((await request.body()).decode("latin-1")))
    name, password = fields.get("name", "").strip(), fields.get("password", "")
    return await run_in_threadpool(_admit, request, context, name, password, _own(then))


@router.post("/logout")
def log_out(request: Request, context: Shared) -> Response:
    context.sessions.log_out(request.cookies.get(COOKIE, ""))
    context.audit(request.state.actor, "logged out", "login")
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _admit(request: Request, context: Context, name: str, password: str, then: str) -> Response:
    # An unknown name may be a password in the wrong field, so it is not recorded.
    actor = f"{name if name in context.settings.users else 'an unknown name'} at {address(request)}"
    try:
        token = context.sessions.log_in(name, password, address(request))
    except RetriableError as error:
        return context.render(request, "login", status=429, problem=str(error))
    except PermanentError as error:
        context.audit(actor, "failed to log in", "login")
        return context.render(request, "login", status=401, problem=str(error))
    context.audit(actor, "logged in", "login")
    response = RedirectResponse(then, 303)
    secure = request.headers["origin"].startswith("https:")
    response.set_cookie(COOKIE, token, httponly=True, secure=secure, samesite="lax")
    return response


def _own(path: str) -> str:
    """A link to the login must not lead on to another site."""
    return path if re.fullmatch(r"(/[\w.-]+)+", path, re.ASCII) else "/"
