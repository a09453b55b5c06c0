"""The pages that people use, under /ui, behind the same keys as the API."""

from urllib.parse import urlsplit

from apiflask import APIBlueprint
from flask import Response, g, redirect, render_template, request, url_for
from flask.blueprints import BlueprintSetupState
from werkzeug import wrappers
from werkzeug.exceptions import NotFound
from werkzeug.routing import RequestRedirect

from rnmf.report import wording
from rnmf_service.http.access import is_guarded
from rnmf_service.http.problems import explain_error
from rnmf_service.web import actions, downloads, listings, lookups, pages, phrases, sessions
from rnmf_service.web.setup import columns, fit, start
from rnmf_service.web.setup.wording import TITLES, warnings_about

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PAGES = [
    sessions.routes,
    listings.routes,
    pages.routes,
    lookups.routes,
    actions.routes,
    downloads.routes,
    start.routes,
    columns.routes,
    fit.routes,
]

routes = APIBlueprint(
    "web",
    __name__,
    enable_openapi=False,
    static_folder="static",
    static_url_path="/ui/static",
    template_folder="templates",
)
for blueprint in PAGES:
    routes.register_blueprint(blueprint, url_prefix="/ui")
routes.before_request(sessions.guard)


@routes.record_once
def _equip_templates(state: BlueprintSetupState) -> None:
    templates = state.app.jinja_env
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters.update(wording.FILTERS, **phrases.FILTERS, warnings_about=warnings_about)
    templates.globals.update(
        csrf_token=sessions.csrf_token, tabs=phrases.TABS, field_titles=TITLES["data"]
    )


@routes.get("/")
@routes.get("/ui")
def home() -> wrappers.Response:
    return redirect(url_for(".start.show"))


@routes.after_request
def protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = POLICY
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Frame-Options"] = "DENY"
    if response.mimetype != "text/css" and request.endpoint != "web.static":
        response.headers["Cache-Control"] = "no-store"
    return response


@routes.errorhandler(Exception)
def error_page(error: Exception) -> Response:
    """Show what the API would answer, as a page."""
    response = explain_error(error)
    response.data = render_template("problem.html", problem=response.json)
    response.mimetype = "text/html"
    return response


@routes.before_app_request
def answer_unknown_address() -> wrappers.Response | None:
    """No blueprint hears of a request that matches none of its routes."""
    fault = request.routing_exception
    from_browser = request.accept_mimetypes.best == "text/html" and not is_guarded(request.path)
    if fault is None or not (from_browser or request.path.startswith("/ui/")):
        return None
    if isinstance(fault, RequestRedirect):  # Its scheme would be wrong behind a TLS proxy.
        return redirect(urlsplit(fault.new_url)._replace(scheme="", netloc="").geturl(), 308)
    g.caller = sessions.recognise_caller()
    return protect(error_page(NotFound("there is no page at this address")))
