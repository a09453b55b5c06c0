"""The API inside the test's process."""

from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

import httpx
import numpy as np
from typer.testing import CliRunner

from rnmf.inputs import Dataset, Graph
from rnmf_service import cli
from rnmf_service.server.app import create_app
from rnmf_service.settings import Settings
from rnmf_service.store import keys
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.graphs import save_graph
from rnmf_service.store.migration import all_tables, migrate
from rnmf_service.store.resources import Filing

SAMPLE_COUNTS = np.einsum("r,n,m->rnm", range(1, 4), range(1, 7), range(1, 9)) + np.eye(6, 8)


class Api:
    def __init__(self, app, scope):
        self.app = app
        self.store = app.extensions["store"]
        self._scope = scope
        self.client = self.client_for(keys.FIRST_PROJECT)

    @property
    def settings(self):
        return self.store.settings

    def configure(self, **changes):
        """Change settings until the test ends."""
        self._scope.callback(setattr, self.store, "settings", self.settings)
        self.store.settings = self.settings.model_copy(update=changes)

    def client_with(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        transport = httpx.WSGITransport(self.app)
        client = httpx.Client(transport=transport, base_url="http://rnmf.test", headers=headers)
        return self._scope.enter_context(client)

    def client_for(self, project, read_only=False):
        return self.client_with(keys.create_key(self.store, project, read_only=read_only)[1])

    def command(self, *arguments):
        """Run `rnmf` on this database, and give what it prints."""
        with patch("rnmf_service.cli.operations.read_settings", lambda: self.settings):
            result = CliRunner().invoke(cli.app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def dataset(self, data, project=keys.FIRST_PROJECT, **naming):
        return save_dataset(self.store, Filing(project, **naming), Dataset.of(data)).id

    def graph(self, edges, project=keys.FIRST_PROJECT, **naming):
        return save_graph(self.store, Filing(project, **naming), Graph.of(edges)).id

    def job(self, **body):
        """Submit a job, and give its id."""
        response = self.client.post("/v1/jobs", json=body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def work(self):
        """Run every queued job, here and now."""
        from rnmf_workers.leader import lead_due_jobs
        from rnmf_workers.worker import WorkerProcess

        worker = WorkerProcess(self.store)
        with closing(worker.wakeups):
            lead_due_jobs(worker)

    def model(self, **body):
        """Run a job, and give its model's id."""
        id = self.job(**body)
        self.work()
        job = self.client.get(f"/v1/jobs/{id}").json()
        assert job["status"] == "succeeded", job
        return job["model"]

    def one_of_each(self):
        """Fill every collection through the API, and give an id from each by its name."""

        def post(collection, **body):
            naming = {"name": "confidential", "tags": ["confidential"]}
            response = self.client.post(f"/v1/{collection}", json={**naming, **body})
            assert response.is_success, response.text
            return response.json()["id"]

        dataset = post("datasets", matrices=SAMPLE_COUNTS.tolist())
        graph = post("graphs", edges=[[0, 1], [1, 2]])
        fit = {"dataset": dataset, "graph": graph, "params": {"rank": 2, "max_iter": 20}}
        job, study = post("jobs", **fit), post("studies", **fit, splits=2, resamples=2)
        self.work()
        model = self.client.get(f"/v1/jobs/{job}").json()["model"]
        ids = {"datasets": dataset, "graphs": graph, "jobs": job, "studies": study}
        return {**ids, "models": model}


@contextmanager
def migrated_app(folder, database_url=None):
    app = create_app(Settings(data_dir=folder, database_url=database_url))
    with closing(app.extensions["store"]) as store, closing(app.extensions["wakeups"]):
        migrate(store)
        yield app


@contextmanager
def emptied(app):
    with app.extensions["store"].write() as session:
        for table in reversed(all_tables().sorted_tables):
            session.execute(table.delete())
    with ExitStack() as scope:
        yield Api(app, scope)
