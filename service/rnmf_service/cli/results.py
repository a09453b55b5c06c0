"""The folder of results that `fit`, `study` and `download` write, and the questions read."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from rnmf.client import Client
from rnmf.core.writing import replacing, write_csv
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset
from rnmf.report import model_report, study_report
from rnmf.studies.results import Study, StudyResult
from rnmf_service.cli.comparison import describe_study
from rnmf_service.cli.options import Format
from rnmf_service.cli.summary import describe_model
from rnmf_service.cli.terminal import print_json, say, warn

SEGMENTS = "segments.csv"
MODEL, REPORT, STUDY = "model.rnmf", "report.html", "study.csv"
FACTORS, INPUT = "factors.{}", "model-{}.npz"
INPUT_ROLES = ("data", "membership")
REPORT_INPUTS = "report-inputs.json"
"""What a report shows and a model's file lacks: the title, the map and a study's result."""


@dataclass(frozen=True)
class Results:
    folder: Path
    formats: Sequence[str] | None
    as_json: bool

    def prepare(self) -> None:
        """Find out before a long fit that the folder cannot be made."""
        self.folder.mkdir(parents=True, exist_ok=True)

    def write_local(self, model: Model, title: str, study: Study | None = None) -> None:
        files = self._write(model, title, study)
        _draw_report(self.folder, model, title, study)
        self._show(model, study, files, {})

    def write_stored(self, client: Client, id: str, **ids: str) -> None:
        """`ids` may name the `job` or `study` that made the model."""
        view, model, study = client.models.get(id), client.models.load(id), None
        if "study" in ids:
            study = Study(**dict(client.studies.get(ids["study"]).result or {}), model=model)
        files = self._write(model, view.name, study)
        if study:
            client.studies.download_report(ids["study"], self.folder / REPORT)
        else:
            client.models.download_report(id, self.folder / REPORT)
        self._show(model, study, files, {"model": id, "dataset": view.dataset, **ids})

    def _write(self, model: Model, title: str | None, study: Study | None) -> list[Path]:
        self.prepare()
        earlier = self._earlier_files()
        for role in INPUT_ROLES:  # They must never lie beside another fit's model.
            (self.folder / INPUT.format(role)).unlink(missing_ok=True)
        files = [self.folder / FACTORS.format(format) for format in self.formats or ["csv"]]
        for path in files:
            model.export(path)
        if model.shop:
            files.append(self.folder / SEGMENTS)
            write_csv(model.segment_members(), files[-1])
        files.append(self.folder / MODEL)
        model.save(files[-1])
        # Gaps, forecasts, alerts and offers need the data, which the model's file does not hold.
        inputs = {"data": model.data, "membership": model.inputs.get("membership")}
        for role, dataset in inputs.items():
            if dataset is not None:
                files.append(self.folder / INPUT.format(role))
                with replacing(files[-1]) as file:
                    dataset.write(file, format="npz")
        if study:
            files.append(self.folder / STUDY)
            write_csv(study.table_frame(), files[-1])
        files.append(self.folder / REPORT_INPUTS)
        kept = {"title": title, "map": model.graph and model.graph.about, "study": study}
        files[-1].write_bytes(to_json({**kept, "files": [file.name for file in files]}))
        for path in earlier - {*files}:
            path.unlink(missing_ok=True)
        return files

    def _earlier_files(self) -> set[Path]:
        """Give the tables that an earlier fit wrote here, and no file of the user's."""
        factors = {FACTORS.format(format) for format in Format}
        written = factors if (self.folder / MODEL).exists() else set()
        with suppress(FileNotFoundError, KeyError, ValueError):
            written = {*json.loads((self.folder / REPORT_INPUTS).read_bytes())["files"]}
        return {self.folder / name for name in written & {*factors, SEGMENTS, STUDY}}

    def _show(
        self, model: Model, study: Study | None, files: list[Path], ids: dict[str, Any]
    ) -> None:
        warn(model.warnings)
        files = [self.folder / REPORT, *files]
        if self.as_json:
            fit = {"method": model.method, "params": dict(model.params)}
            found: dict[str, Any] = {
                "metrics": dict(model.metrics),
                "components": model.components(3),
            }
            found |= {"segments": model.segments()} if model.shop else {}
            found |= {"region_types": model.region_types()} if len(model.regions) > 1 else {}
            found |= {"result": study} if study else {}
            print_json({**ids, **fit, **found, "warnings": model.warnings, "files": files})
            return
        describe_study(study) if study else describe_model(model)
        if ids:
            say(f"Stored as {ids['model']}.")
        say(f"Wrote {', '.join(map(str, files))}")


def read_results(path: Path) -> Model:
    """Load the model of a results folder, or a model's file, with the inputs that lie beside it."""
    model = Model.load(path / MODEL if path.is_dir() else path)
    folder = path if path.is_dir() else path.parent
    if path.is_dir() and model.graph and (kept := _read_report_inputs(path)) and kept["map"]:
        model = replace(model, graph=replace(model.graph, about=kept["map"]))
    files = {role: folder / INPUT.format(role) for role in INPUT_ROLES}
    inputs = {role: Dataset.read(file) for role, file in files.items() if file.exists()}
    if "data" not in inputs:
        return model
    inputs["data"] = replace(inputs["data"], about=model.about, absent=model.absent)
    return model.with_data(**inputs)


def rewrite_results(path: Path, model: Model) -> list[Path]:
    """Write a renamed model back to its file or folder, and give the files that changed."""
    if not path.is_dir():
        model.save(path)
        return [path]
    model.save(path / MODEL)
    files = [file for format in Format if (file := path / FACTORS.format(format)).exists()]
    for file in files:
        model.export(file)
    if model.shop:
        files.append(path / SEGMENTS)
        write_csv(model.segment_members(), files[-1])
    if not (kept := _read_report_inputs(path)):
        warn([f"{path / REPORT} keeps the old names, since the folder has no {REPORT_INPUTS}"])
        return [path / MODEL, *files]
    study = kept["study"] and Study(**dict(StudyResult.model_validate(kept["study"])), model=model)
    _draw_report(path, model, kept["title"], study)
    return [path / REPORT, path / MODEL, *files]


def _read_report_inputs(folder: Path) -> Any:
    file = folder / REPORT_INPUTS
    return json.loads(file.read_bytes()) if file.exists() else None


def _draw_report(folder: Path, model: Model, title: str | None, study: Study | None) -> None:
    (study_report(study, title) if study else model_report(model, title)).save(folder / REPORT)
