"""MLflow's scoring protocol over HTTP, answered by whichever version is champion."""

import socket
from importlib.metadata import version
from typing import Any

import anyio
import pandas as pd
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from dynupdate.errors import InputError, describe_unexpected
from dynupdate.scoring.answer import answer
from dynupdate.serving.endpoint_champion import Champion, Follower
from dynupdate.serving.endpoint_requests import MAX_BYTES, READERS

VERSION_HEADER = "X-Model-Version"
_SMALL = 10_000  # bytes; so few rows are scored in less time than it takes to hand them to a thread
_SCORED_AT_ONCE = 4  # each may hold a large request, parsed; the others wait


class Endpoint:
    def __init__(self, follower: Follower) -> None:
        self.follower, self._threads = follower, anyio.CapacityLimiter(_SCORED_AT_ONCE)
        self.app = Starlette(
            routes=[
                Route("/invocations", self.invocations, methods=["POST"]),
                Route("/ping", self.health),
                Route("/health", self.health),
                Route("/version", self.mlflow_version),
            ],
            exception_handlers=dict.fromkeys((404, 405), self.wrong_address),
        )

    def run(self, listener: socket.socket) -> None:
        """Until a signal stops it. The requests in hand are answered first."""
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for its last part
        settings = uvicorn.Config(
            self.app,
            access_log=False,  # an address can hold a patient too
            log_level="warning",
            lifespan="off",
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so none is closed under a request
            timeout_graceful_shutdown=10,
        )
        with self.follower.following():
            uvicorn.Server(settings).run([listener])

    async def invocations(self, request: Request) -> Response:
        media_type, _, options = request.headers.get("content-type", "").lower().replace(" ", "").partition(";")
        if media_type not in READERS or options.replace('"', "") not in ("", "charset=utf-8"):
            return self._refusal(415, f"Set Content-Type to one of {', '.join(READERS)}, and send text as UTF-8.")
        try:
            body = await _body_within_limit(request)
        except ClientDisconnect:
            return self._refusal(400, "The request was cut short; send it again.")
        if body is None:
            return self._refusal(413, f"The request is over the limit of {MAX_BYTES:,} bytes; send it in parts.")
        if len(body) < _SMALL and not self.follower.champion.model.encoding.base:  # a base may take any time
            return self._score(media_type, body)
        return await anyio.to_thread.run_sync(self._score, media_type, body, limiter=self._threads)

    async def health(self, request: Request) -> Response:
        """Healthy while the store is down, since it can still score."""
        follower = self.follower
        state = {"confirmed_seconds_ago": round(follower.seconds_since_confirmed, 1), "problem": follower.problem}
        return self._reply(200, follower.champion, state)

    async def mlflow_version(self, request: Request) -> Response:
        return PlainTextResponse(version("mlflow"), headers={VERSION_HEADER: str(self.follower.champion.version)})

    async def wrong_address(self, request: Request, error: Any) -> Response:
        return self._refusal(error.status_code, "POST patients to /invocations, or GET /health.")

    def _score(self, media_type: str, body: bytes) -> Response:
        champion = self.follower.champion
        try:
            return self._reply(200, champion, {"predictions": _predictions(champion, media_type, body)})
        except InputError as error:
            return self._reply(400, champion, {"error_code": "INVALID_PARAMETER_VALUE", "message": str(error)})
        except Exception as error:  # the server would log its text, which could quote a patient
            message = describe_unexpected(error, private=True)
            self.follower.tell(message)
            return self._reply(500, champion, {"error_code": "INTERNAL_ERROR", "message": message})

    def _refusal(self, status: int, message: str) -> Response:
        return self._reply(status, self.follower.champion, {"error_code": "BAD_REQUEST", "message": message})

    def _reply(self, status: int, champion: Champion, content: dict[str, Any]) -> Response:
        named = content | {"model": self.follower.config.name, "version": champion.version}
        return JSONResponse(named, status, {VERSION_HEADER: str(champion.version)})


async def _body_within_limit(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():  # a chunked request states no length
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return bytes(body)


def _predictions(champion: Champion, media_type: str, body: bytes) -> Any:
    patients, params = READERS[media_type](body)
    try:
        scored = answer(champion.model, champion.version, patients, params)
    except ValueError as error:
        raise InputError(str(error)) from None
    if isinstance(scored, pd.DataFrame):
        return scored.astype(object).where(scored.notna(), None).to_dict("records")
    return scored.tolist()
