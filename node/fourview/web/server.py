"""The web server. It runs on a thread of the node, where it can see how the other parts are."""

import socket
import threading
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from fourview.web import login, monitoring, operations, reading
from fourview.web.context import Context
from fourview.web.guard import guard


def application(context: Context) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.context = context
    app.middleware("http")(guard)
    for part in (monitoring, login, reading, operations):
        app.include_router(part.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    def explain(request: Request, error: Exception) -> Response:
        status, message = 400, "This address is not valid."
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        return context.render(request, "error", status=status, message=message)

    app.add_exception_handler(HTTPException, explain)
    app.add_exception_handler(RequestValidationError, explain)
    return app


class WebServer:
    """A context manager. Its port takes connections from the start of the block."""

    def __init__(self, context: Context) -> None:
        self._settings = context.settings
        config = uvicorn.Config(
            application(context),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # A search holds a name.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        config.load()
        config.ssl = self._settings.tls.server_context() if self._settings.tls else None
        self._server = uvicorn.Server(config)

    def __enter__(self) -> "WebServer":
        listening = self._settings.listen("serve the pages", "web")
        # Connections inherit this; without it, a small answer waits 40 ms for an ACK.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._thread = threading.Thread(
            target=self._server.run, args=([listening],), name="web", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
