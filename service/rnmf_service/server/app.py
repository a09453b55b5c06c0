"""The application factory."""

from apiflask import APIFlask
from prometheus_client import CollectorRegistry

import rnmf
from rnmf_service import web
from rnmf_service.api import (
    answers,
    datasets,
    expectations,
    graphs,
    jobs,
    models,
    monitoring,
    projections,
    reports,
    studies,
)
from rnmf_service.api.monitoring import QueueCollector
from rnmf_service.api.openapi import describe
from rnmf_service.http.access import guard
from rnmf_service.http.parsing import refuse_unknown_query
from rnmf_service.http.problems import explain_error
from rnmf_service.http.request_log import log_requests
from rnmf_service.http.responses import FiniteJson
from rnmf_service.http.uploads import UploadingRequest, sweep_uploads
from rnmf_service.http.waiting import Watcher
from rnmf_service.jobs.broker import Wakeups
from rnmf_service.settings import Settings
from rnmf_service.store.database import Store

BLUEPRINTS = [
    datasets.routes,
    graphs.routes,
    jobs.routes,
    models.routes,
    answers.routes,
    expectations.routes,
    projections.routes,
    studies.routes,
    reports.routes,
    monitoring.routes,
    web.routes,
]


def create_app(settings: Settings) -> APIFlask:
    """Build the API over a database that is already migrated."""
    app = APIFlask(
        __name__,
        title="rnmf",
        version=rnmf.__version__,
        static_folder=None,  # type: ignore[arg-type]
        docs_oauth2_redirect_path=None,
        json_errors=False,
    )
    app.request_class = UploadingRequest
    app.json = FiniteJson(app)
    app.config["MAX_CONTENT_LENGTH"] = settings.max_json_bytes
    store, metrics = Store(settings), CollectorRegistry()
    app.extensions.update(
        store=store,
        wakeups=Wakeups(settings),
        watcher=Watcher(store),
        metrics=metrics,
    )
    metrics.register(QueueCollector())
    log_requests(app, metrics)
    app.before_request(guard)
    app.before_request(refuse_unknown_query)
    app.register_error_handler(Exception, explain_error)
    for blueprint in BLUEPRINTS:
        app.register_blueprint(blueprint)
    describe(app)
    sweep_uploads(settings.folder("uploads"))
    return app
