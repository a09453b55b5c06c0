"""The pages that people use, under /ui, behind the same keys as the API."""

from apiflask import APIBlueprint
from flask import Response, redirect, render_template, url_for
from werkzeug import wrappers

from rnmf.report.wording import FILTERS
from rnmf_service.http.problems import explain_error
from rnmf_service.web import pages, sessions

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

routes = APIBlueprint(
    "web",
    __name__,
    enable_openapi=False,
    static_folder="static",
    static_url_path="/ui/static",
    template_folder="templates",
)
routes.register_blueprint(sessions.routes, url_prefix="/ui")
routes.register_blueprint(pages.routes, url_prefix="/ui")
routes.before_request(sessions.guard)
routes.context_processor(lambda: {"csrf_token": sessions.csrf_token, "tabs": pages.TABLES})
routes.record_once(lambda state: state.app.jinja_env.filters.update(FILTERS, moment=pages.moment))


@routes.get("/")
@routes.get("/ui/")
def start() -> wrappers.Response:
    return redirect(url_for(".pages.listing", collection="jobs"))


@routes.after_request
def protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = POLICY
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Frame-Options"] = "DENY"
    if response.mimetype == "text/html":
        response.headers["Cache-Control"] = "no-store"
    return response


@routes.errorhandler(Exception)
def error_page(error: Exception) -> Response:
    """Show what the API would answer, as a page."""
    response = explain_error(error)
    response.data = render_template("problem.html", problem=response.json)
    response.mimetype = "text/html"
    return response
