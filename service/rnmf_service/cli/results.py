"""The folder of results that `fit` and `download` write, and `recommend` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnmf.client import Client
from rnmf.core.kind import Kind
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset
from rnmf.views import JobView
from rnmf_service.cli.terminal import print_json, say, warn

MODEL, REPORT = "model.rnmf", "report.html"
INPUT = "model-{}.npz"


@dataclass(frozen=True)
class Results:
    folder: Path
    formats: Sequence[str] | None
    as_json: bool

    def prepare(self) -> None:
        """Find out before a long fit that the folder cannot be made."""
        self.folder.mkdir(parents=True, exist_ok=True)

    def of_local(self, model: Model, title: str) -> None:
        from rnmf.report import model_report

        files = self._write(model)
        model_report(model, title).save(self.folder / REPORT)
        self._show(model, files, {})

    def of_job(self, client: Client, job: JobView) -> None:
        assert job.model
        self.of_stored(client, job.model, job=job.id)

    def of_stored(self, client: Client, id: str, **ids: str) -> None:
        view, model = client.models.get(id), client.models.load(id, data=False)
        if _can_recommend(model):
            model = client.models.load(id)
        files = self._write(model)
        if "study" in ids:
            client.studies.download_report(ids["study"], self.folder / REPORT)
        else:
            client.models.download_report(id, self.folder / REPORT)
        self._show(model, files, {"model": id, "dataset": view.dataset, **ids})

    def _write(self, model: Model) -> list[Path]:
        self.prepare()
        files = [self.folder / f"factors.{format}" for format in self.formats or ["csv"]]
        for path in files:
            model.export(path)
        files.append(self.folder / MODEL)
        model.save(files[-1])
        # Recommendations leave out what was bought, which the model's file does not hold.
        inputs = {"data": model.data, "membership": model.inputs.get("membership")}
        for role, dataset in inputs.items():
            if dataset and _can_recommend(model):
                files.append(self.folder / INPUT.format(role))
                dataset.write(files[-1], format="npz")
        return files

    def _show(self, model: Model, files: list[Path], ids: dict[str, Any]) -> None:
        warn(model.warnings)
        files = [self.folder / REPORT, *files]
        if self.as_json:
            fit = {"method": model.method, "params": dict(model.params)}
            found = {"metrics": dict(model.metrics), "components": model.components(3)}
            print_json({**ids, **fit, **found, "warnings": model.warnings, "files": files})
            return
        from rnmf_service.cli.summary import describe_model  # It loads Matplotlib.

        describe_model(model)
        if ids:
            say(f"Stored as {ids['model']}.")
        say(f"Wrote {', '.join(map(str, files))}")


def _can_recommend(model: Model) -> bool:
    """Whether its rows can be members, as opposed to times."""
    return model.kind is not Kind.CALENDAR


def read_results(path: Path) -> Model:
    """Load the model of a results folder, or a model's file, with the inputs that lie beside it."""
    model = Model.load(path / MODEL if path.is_dir() else path)
    folder = path if path.is_dir() else path.parent
    files = {role: folder / INPUT.format(role) for role in ("data", "membership")}
    inputs = {role: Dataset.read(file) for role, file in files.items() if file.exists()}
    return model.with_data(**inputs) if "data" in inputs else model
