"""Carrying out `rnmf fit` and `rnmf study`, in this process or on a server."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import rnmf
from rnmf.client import Client
from rnmf.client.inputs import uploads_for_run
from rnmf.client.progress import ProgressBar
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset, Graph
from rnmf.params import sides_taken_by
from rnmf_service.cli.fit_request import InputFiles
from rnmf_service.cli.flags import naming_flags
from rnmf_service.cli.results import Results
from rnmf_service.cli.summary import describe_reading
from rnmf_service.cli.terminal import note, print_json, say, warn


def preview(inputs: InputFiles, server: str | None, as_json: bool) -> None:
    """Say how the data is read, and do no more."""
    with naming_flags("dataset"):
        if server is None:
            data = _read_data(inputs, ())["data"]
            shape, report = data.shape, data.report
        else:
            with Client(server) as client:
                summary = client.datasets.preview(inputs.data.files, **inputs.data.fields)
            shape, report = dict(summary.shape), summary.report
    if as_json:
        print_json({"shape": shape, "report": report})
    else:
        describe_reading(shape, report, say)


def fit_here(
    inputs: InputFiles,
    settings: Mapping[str, Any],
    init: str | None,
    results: Results,
    name: str | None,
) -> None:
    read = _read_inputs(inputs, [settings["method"]])
    start = Model.load(init) if init else None
    results.prepare()
    with naming_flags("params"), ProgressBar() as bar:
        model = rnmf.fit(
            **read,
            **settings,
            init=start,
            progress=lambda step: bar.show(step.stage, step.iteration, step.max_iter),
        )
    results.write_local(model, name or inputs.data.files[0].name)


def study_here(
    inputs: InputFiles, request: Mapping[str, Any], results: Results, name: str | None
) -> None:
    read = _read_inputs(inputs, _methods_of(request))
    results.prepare()
    with naming_flags("study", "params"), ProgressBar() as bar:
        study = rnmf.study(**read, **request, progress=partial(bar.show, "trials"))
    results.write_local(study.model, name or inputs.data.files[0].name, study)


def run_on_server(
    noun: Literal["job", "study"],
    inputs: InputFiles,
    settings: Mapping[str, Any],
    naming: Mapping[str, Any],
    results: Results,
    server: str,
    detach: bool,
) -> None:
    """Upload the files and queue a job or a study. A refusal at any step leaves nothing stored."""
    with Client(server) as client:
        runs = client.jobs if noun == "job" else client.studies
        if not detach:
            results.prepare()
        with uploads_for_run(client.datasets, client.graphs) as uploads:
            _upload_inputs(client, inputs, naming, uploads)
            with naming_flags("study", "params"):
                run = runs.submit(**uploads, **naming, **settings)
        if detach:
            warn(run.warnings)
            print_json(run) if results.as_json else say(run.id)
            return
        note(f"Submitted {run.id}.")
        model = runs.finish(run).model
        assert model
        results.write_stored(client, model, **{noun: run.id})


def _upload_inputs(
    client: Client, inputs: InputFiles, naming: Mapping[str, Any], uploads: dict[str, Any]
) -> None:
    if inputs.graph:
        with naming_flags("graph"):
            files, fields = inputs.graph
            uploads["graph"] = client.graphs.upload(files, **fields, **naming)
        warn(uploads["graph"].report["warnings"])
    with naming_flags("dataset"):
        files, fields = inputs.data
        data = uploads["dataset"] = client.datasets.upload(files, **fields, **naming)
    describe_reading(dict(data.shape), data.report, note)
    for role, (file, fields) in inputs.sides.items():
        uploads[role] = client.datasets.upload(file, **fields)
        warn(f"{role}: {warning}" for warning in uploads[role].report["warnings"])


def _read_inputs(inputs: InputFiles, methods: Sequence[str]) -> dict[str, Any]:
    """Give the data, the graph and the further datasets, as arguments of a fit or a study."""
    graph = None
    if inputs.graph:
        with naming_flags("graph"):
            graph = Graph.read(inputs.graph.files, **inputs.graph.fields)
        warn(graph.report["warnings"])
    with naming_flags("dataset"):
        read = _read_data(inputs, methods)
    describe_reading(read["data"].shape, read["data"].report, note)
    for role, (file, fields) in inputs.sides.items():
        read[role] = Dataset.read(file, **fields)
        warn(f"{role}: {warning}" for warning in read[role].report["warnings"])
    return {**read, "graph": graph}


def _read_data(inputs: InputFiles, methods: Sequence[str]) -> dict[str, Dataset]:
    """Give the data and, from a till export, the further inputs that the methods take."""
    files, fields = inputs.data
    if not inputs.is_till:
        return {"data": Dataset.read(files, **fields)}
    till = Dataset.read_till(files, **fields)
    return {role: getattr(till, role) for role in ("data", *sides_taken_by(methods))}


def _methods_of(request: Mapping[str, Any]) -> list[str]:
    return [each["method"] for each in request["methods"]]
