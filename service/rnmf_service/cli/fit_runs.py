"""Carrying out `rnmf fit`, in this process or on a server."""

from collections.abc import Mapping
from typing import Any

import rnmf
from rnmf.client import Client
from rnmf.client.inputs import uploads_for_run
from rnmf.client.progress import ProgressBar
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset, Graph
from rnmf.params import METHODS
from rnmf.views import JobView
from rnmf_service.cli.fit_request import FitRequest, naming_flags
from rnmf_service.cli.results import Results
from rnmf_service.cli.summary import describe_reading
from rnmf_service.cli.terminal import note, print_json, say, warn


def preview(request: FitRequest, server: str | None, as_json: bool) -> None:
    """Say how the data is read, and do no more."""
    with naming_flags("dataset"):
        if server is None:
            data, _ = _read(request)
            shape, report = data.shape, data.report
        else:
            with Client(server) as client:
                summary = client.datasets.preview(request.data.files, **request.data.fields)
            shape, report = dict(summary.shape), summary.report
    if as_json:
        print_json({"shape": shape, "report": report})
    else:
        describe_reading(shape, report, say)


def fit_here(request: FitRequest, results: Results, name: str | None) -> None:
    graph = None
    if request.graph:
        with naming_flags("graph"):
            graph = Graph.read(request.graph.files, **request.graph.fields)
        warn(graph.report["warnings"])
    with naming_flags("dataset"):
        data, inputs = _read(request)
    describe_reading(data.shape, data.report, note)
    for role, (file, fields) in request.sides.items():
        inputs[role] = Dataset.read(file, **fields)
        warn(f"{role}: {warning}" for warning in inputs[role].report["warnings"])
    init = Model.load(request.init) if request.init else None
    results.prepare()
    with naming_flags("params"), ProgressBar() as bar:
        model = rnmf.fit(
            data,
            graph,
            request.method,
            init=init,
            progress=lambda step: bar.show(step.stage, step.iteration, step.max_iter),
            **inputs,
            **request.params,
        )
    results.of_local(model, name or request.data.files[0].name)


def fit_on_server(
    request: FitRequest,
    results: Results,
    server: str,
    naming: Mapping[str, Any],
    workers: int | None,
    detach: bool,
) -> None:
    with Client(server) as client:
        if not detach:
            results.prepare()
        job = _submit(client, request, naming, workers)
        if detach:
            warn(job.warnings)
            print_json(job) if results.as_json else say(job.id)
            return
        note(f"Submitted {job.id}.")
        results.of_job(client, client.jobs.finish(job))


def _submit(
    client: Client, request: FitRequest, naming: Mapping[str, Any], workers: int | None
) -> JobView:
    """Upload the files and queue the job. A refusal at any step leaves nothing stored."""
    with uploads_for_run(client.datasets, client.graphs) as inputs:
        if request.graph:
            with naming_flags("graph"):
                files, fields = request.graph
                inputs["graph"] = client.graphs.upload(files, **fields, **naming)
            warn(inputs["graph"].report["warnings"])
        with naming_flags("dataset"):
            files, fields = request.data
            data = inputs["dataset"] = client.datasets.upload(files, **fields, **naming)
        describe_reading(dict(data.shape), data.report, note)
        for role, (file, fields) in request.sides.items():
            inputs[role] = client.datasets.upload(file, **fields)
            warn(f"{role}: {warning}" for warning in inputs[role].report["warnings"])
        settings = {**naming, "init": request.init, "workers": workers, **request.params}
        with naming_flags("params"):
            return client.jobs.submit(method=request.method, **inputs, **settings)


def _read(request: FitRequest) -> tuple[Dataset, dict[str, Dataset]]:
    """Give the data and, from a till export, the further inputs that the method takes."""
    files, fields = request.data
    if not request.is_till:
        return Dataset.read(files, **fields), {}
    till = Dataset.read_till(files, **fields)
    return till.data, {role: getattr(till, role) for role in METHODS[request.method].inputs}
