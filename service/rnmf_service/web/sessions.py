"""Signing in and out, and the one guard that covers every page.

The cookie holds a random token, never the key. A form must carry a value derived from that token,
which another site cannot read. A visitor gets a token before signing in too, so that nobody can
be signed in to a stranger's project by a forged form, and a new one on signing in.
"""

import hmac
import re
from typing import Any

from apiflask import APIBlueprint
from flask import (
    current_app,
    g,
    make_response,
    redirect,
    render_template,
    request,
    url_for,
)
from werkzeug.exceptions import Forbidden
from werkzeug.wrappers import Response

from rnmf_service.http.access import Route, harmless, refuse_read_only
from rnmf_service.http.context import store
from rnmf_service.store import keys

COOKIE = "rnmf_session"
MAX_FORM_BYTES = 16 * 1024
OPEN = (
    "web.home",
    "web.static",
    "web.pages.report_style",
    "web.sessions.form",
    "web.sessions.sign_in",
)
_OWN_PAGE = re.compile(r"/ui/[a-z]+(/[\w%.~-]+)*(\?[\w=&%+.~,:-]*)?", re.ASCII)

routes = APIBlueprint("sessions", __name__, enable_openapi=False)


def for_writers(route: Route) -> Route:
    """Mark a page that leads only to changes, so that a read-only key is refused at its start."""
    vars(route)["for_writers"] = True
    return route


def takes_large_form(route: Route) -> Route:
    """Mark a page whose form may be as large as an upload to the API."""
    vars(route)["large_form"] = True
    return route


def recognise_caller() -> keys.Caller | None:
    g.token = request.cookies.get(COOKIE, "")
    return keys.caller_by_token(store(), g.token) if g.token else None


def guard() -> Response | None:
    """No large body is read before its sender is known to be signed in and allowed to write."""
    request.max_content_length = MAX_FORM_BYTES
    g.token = request.cookies.get(COOKIE, "")
    if request.endpoint in OPEN:
        return None
    g.caller = recognise_caller()
    if g.caller is None:
        wanted = request.full_path.removesuffix("?") if request.method == "GET" else None
        wanted = None if request.endpoint == "web.start.show" else wanted
        return redirect(url_for("web.sessions.form", next=wanted), 303)
    refuse_read_only()
    marks = vars(current_app.view_functions[request.endpoint or ""])
    if g.caller.read_only and marks.get("for_writers"):
        raise Forbidden("this key is read-only; sign in with a read-write key")
    if marks.get("large_form"):
        request.max_content_length = store().settings.max_upload_bytes
    if request.method == "POST" and not _is_our_form():
        raise Forbidden("this form has expired or came from another site; reload it and try again")
    return None


def csrf_token() -> str:
    return hmac.new(g.token.encode(), b"form", "sha256").hexdigest()


def back(default: str) -> Response:
    """Go to the page that the form names in `next`, provided that it is one of ours."""
    wanted = request.form.get("next", "")
    return redirect(request.script_root + wanted if _OWN_PAGE.fullmatch(wanted) else default, 303)


@routes.get("/sign-in")
def form() -> Response:
    return _ask_for_key()


@routes.post("/sign-in")
def sign_in() -> Response:
    """The form may be from before another tab signed in or out, which changed the cookie."""
    caller = keys.authenticate(store(), request.form.get("key", "").strip())
    response = back(url_for("web.start.show"))
    if caller and caller == recognise_caller():
        return response  # A new token would spoil the other tabs' forms.
    if not (_is_our_form() or request.headers.get("Sec-Fetch-Site") == "same-origin"):
        return _ask_for_key("This form had expired. Enter the key again.")
    if caller is None:
        return _ask_for_key("This key is unknown or revoked.")
    keys.end_sign_in(store(), g.token)
    return _with_cookie(response, keys.begin_sign_in(store(), caller))


@routes.post("/sign-out")
@harmless
def sign_out() -> Response:
    keys.end_sign_in(store(), g.token)
    response = redirect(url_for(".form"), 303)
    response.delete_cookie(COOKIE, **_cookie_rules())
    return response


def _ask_for_key(refusal: str | None = None) -> Response:
    # Another site's form comes without the cookie, and must not replace it.
    fresh = not g.token and request.method != "POST"
    g.token = keys.new_token() if fresh else g.token
    page = render_template("sign_in.html", refusal=refusal, needs_cookie=not g.token)
    response = make_response(page, 403 if refusal else 200)
    return _with_cookie(response, g.token) if fresh else response


def _is_our_form() -> bool:
    # A neighbouring site can plant a cookie of its own, but the browser says who sent the form.
    if not g.token or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        return False
    return hmac.compare_digest(request.form.get("csrf_token", "").encode(), csrf_token().encode())


def _with_cookie(response: Response, token: str) -> Response:
    response.set_cookie(COOKIE, token, **_cookie_rules())
    return response


def _cookie_rules() -> dict[str, Any]:
    """Any sign of HTTPS is believed, from any proxy: a false one only makes the cookie stricter."""
    signs = (
        request.scheme,
        *(request.headers.get(name, "") for name in ("X-Forwarded-Proto", "Origin")),
    )
    secure = any(sign.startswith("https") for sign in signs)
    return {
        "path": f"{request.script_root}/ui",
        "httponly": True,
        "samesite": "Lax",
        "secure": secure,
    }
