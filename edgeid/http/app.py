"""The ASGI application: the page's static files, and one route for each of `Actions`."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.http.actions import MAX_UPLOAD_BYTES, Actions, EnrollRequest, UploadedFile
from edgeid.http.auth import add_security_headers, require_token
from edgeid.http.errors import WebError, create_web_error

_MAX_BODY_BYTES = 200_000  # the ids of several thousand recordings
_MAX_UPLOAD_BODY_BYTES = MAX_UPLOAD_BYTES * 4 // 3 + 100_000  # files are base64-encoded
_BODY_TIMEOUT_SECONDS = 120

_INCOMPLETE_BODY_ERROR = WebError(
    "timeout", f"the request body did not arrive within {_BODY_TIMEOUT_SECONDS} s", "send it again"
)
_MALFORMED_BODY_ERROR = WebError(
    "invalid_request", "the request does not match this version of edgeid", "reload the page"
)
_OUT_OF_MEMORY_ERROR = WebError(
    "limit_exceeded", "the device ran out of memory for this request", "send less audio"
)


def create_app(actions: Actions, get_token: Callable[[], str]) -> ASGIApp:
    upload_lock = asyncio.Lock()  # one upload at a time bounds memory
    methods = [getattr(actions, name) for name in vars(Actions) if not name.startswith("_")]
    api = Router([_create_route(method, upload_lock, get_token) for method in methods])
    static_files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    routes = [Mount("/api", require_token(api, get_token)), Mount("/", static_files)]
    return add_security_headers(ExceptionMiddleware(Router(routes)))


def _create_route(
    action: Callable[[Any], Any], upload_lock: asyncio.Lock, get_token: Callable[[], str]
) -> Route:
    request_type = next(iter(get_type_hints(action).values()))
    is_upload = request_type in (EnrollRequest, UploadedFile)

    def run_action(body: bytearray) -> Response:
        argument = msgspec.json.decode(body, type=request_type)
        body.clear()  # an upload is too large to hold twice
        result = action(argument)
        if inspect.isgenerator(result):
            lines = _encode_json_lines(result, get_token)
            return StreamingResponse(lines, media_type="application/jsonl")
        return Response(msgspec.json.encode(result), media_type="application/json")

    async def handle_request(request: Request) -> Response:
        try:
            async with upload_lock if is_upload else nullcontext():
                body = await asyncio.wait_for(_read_body(request), _BODY_TIMEOUT_SECONDS)
                return await run_in_threadpool(run_action, body)
        except (ClientDisconnect, TimeoutError):
            return _INCOMPLETE_BODY_ERROR.to_response(408)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _MALFORMED_BODY_ERROR.to_response(400)
        except (EdgeidError, OSError) as error:
            status_code = 409 if isinstance(error, ConfirmationRequiredError) else 422
            return create_web_error(error).to_response(status_code)
        except MemoryError:
            return _OUT_OF_MEMORY_ERROR.to_response(413)

    return Route(
        f"/{action.__name__}",
        handle_request,
        methods=["POST"],
        max_body_size=_MAX_UPLOAD_BODY_BYTES if is_upload else _MAX_BODY_BYTES,
    )


async def _read_body(request: Request) -> bytearray:
    """Unlike `Request.body`, return a buffer that the caller can free."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
    return body


def _encode_json_lines(results: Iterator[object], get_token: Callable[[], str]) -> Iterator[bytes]:
    """Encode `results`. An error, or a change of token, ends the stream with an `error` line."""
    initial_token = get_token()
    try:
        for result in results:
            if get_token() != initial_token:
                raise EdgeidError(
                    "this page's access token has been revoked",
                    hint="ask for the new address",
                    code="invalid_token",
                )
            yield msgspec.json.encode(result) + b"\n"
    except (EdgeidError, OSError) as error:
        yield msgspec.json.encode({"error": create_web_error(error)}) + b"\n"
