"""Authentication and security headers, as ASGI middleware.

The page's script sends the token in a header. There is no cookie for a cross-site request to
reuse, and no CORS, so a browser does not let another origin send that header.
"""

import hmac
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeid.http.errors import WebError

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CROSS_SITE_ERROR = WebError(
    "cross_site_request", "cross-site requests are not allowed", "open the page directly"
)
_INVALID_TOKEN_ERROR = WebError(
    "invalid_token",
    "the access token is missing or invalid",
    "open the address that `edgeid page` prints",
)


def add_security_headers(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle_request


def require_token(app: ASGIApp, get_token: Callable[[], str]) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        headers, handler = Headers(scope=scope), app
        actual, expected = headers.get("authorization", ""), f"Bearer {get_token()}"
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            handler = _CROSS_SITE_ERROR.to_response(403)
        elif not hmac.compare_digest(actual.encode(), expected.encode()):
            handler = _INVALID_TOKEN_ERROR.to_response(401)
        await handler(scope, receive, send)

    return handle_request
