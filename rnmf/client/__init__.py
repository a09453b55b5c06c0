"""A client for the HTTP API. It loads neither Numba nor the service."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import httpx

from rnmf.client.collection import is_reference
from rnmf.client.connection import Connection
from rnmf.client.inputs import Datasets, Graphs, uploads_for_run
from rnmf.client.models import Models
from rnmf.client.runs import Jobs, Run, Studies
from rnmf.core.errors import InputError
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset, as_inputs
from rnmf.params import FURTHER_INPUTS
from rnmf.reading.files.sources import is_file
from rnmf.studies.results import Study
from rnmf.views import WorkerView


class Client:
    """The service's `datasets`, `graphs`, `jobs`, `studies` and `models`. Threads may share one.

    Args:
        url: Default: `RNMF_URL`, or else the address of `rnmf serve` on this host.
        api_key: Default: `RNMF_API_KEY`, or else, for a server on this host only, the key that
            its first start stored.
        timeout: The seconds that the server may stay silent in one request.
        retries: How often a request is sent again while the server is away or busy.
        transport: An httpx transport, for client certificates or a proxy.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 5,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._connection = Connection(url, api_key, timeout, retries, transport)
        self.url = self._connection.url
        self.datasets = Datasets(self._connection)
        self.graphs = Graphs(self._connection)
        self.jobs = Jobs(self._connection)
        self.studies = Studies(self._connection)
        self.models = Models(self._connection)

    def fit(
        self,
        data: Any,
        graph: Any = None,
        method: str = "regional",
        *,
        progress: bool | None = None,
        **settings: Any,
    ) -> Model:
        """Do on the server what `rnmf.fit` does here. Ctrl-C cancels the job.

        Inputs that are not yet stored are uploaded. `settings` are those of `jobs.submit`.
        """
        if isinstance(settings.get("init"), tuple | list):
            raise InputError("on a server, a fit can start from a stored model only", "init")
        job = self._submit(self.jobs.submit, data, graph, {"method": method, **settings})
        return self._model(self.jobs.finish(job, progress=progress).model, data)

    def study(
        self, data: Any, graph: Any = None, *, progress: bool | None = None, **request: Any
    ) -> Study:
        """Do on the server what `rnmf.study` does here. Ctrl-C cancels the study."""
        submitted = self._submit(self.studies.submit, data, graph, request)
        study = self.studies.finish(submitted, progress=progress)
        assert study.result
        return Study(**dict(study.result), model=self._model(study.model, data))

    def workers(self) -> list[WorkerView]:
        """List the live workers."""
        return list(self._connection.items(WorkerView, "/v1/workers"))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(
        self, submit: Callable[..., Run], data: Any, graph: Any, settings: dict[str, Any]
    ) -> Run:
        """Upload the inputs that are not yet stored, and submit the run."""
        request = {"graph": graph, "dataset": data, **settings}
        request |= _as_datasets(request)
        with uploads_for_run(self.datasets, self.graphs) as uploads:
            for role in ("graph", "dataset", *FURTHER_INPUTS):
                if (given := request.get(role)) is None or is_reference(given):
                    continue
                key = settings.get("idempotency_key") and f"{settings['idempotency_key']}/{role}"
                if role == "graph":
                    uploads[role] = self.graphs.upload(given, idempotency_key=key)
                else:
                    uploads[role] = self.datasets.upload(given, idempotency_key=key)
            return submit(**request | uploads)

    def _model(self, id: str | None, data: Any) -> Model:
        assert id
        model = self.models.load(id)
        if isinstance(data, Dataset):  # The server's copy has the upload's report.
            return replace(model, about=data.about, data=data)
        return model


def _as_datasets(request: dict[str, Any]) -> dict[str, Dataset]:
    """Label the arrays and frames among a run's inputs, as `rnmf.fit` does."""
    loose = {
        role: given
        for role in ("dataset", *FURTHER_INPUTS)
        if (given := request.get(role)) is not None and not (is_reference(given) or is_file(given))
    }
    if "dataset" not in loose:
        return {role: Dataset.of(given) for role, given in loose.items()}
    data, _, further = as_inputs(loose.pop("dataset"), None, loose)
    return {"dataset": data, **further}
