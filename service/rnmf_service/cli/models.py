"""The model that a command names. One in a folder and one on a server answer alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from rnmf.answers.documents import ProjectionDocument
from rnmf.answers.forms import members_of
from rnmf.client import Client
from rnmf.client.collection import is_reference
from rnmf.client.models import batch_members
from rnmf.core.errors import InputError
from rnmf.core.writing import PART_LINES
from rnmf.fitting.model import Model
from rnmf_service.cli.options import connect
from rnmf_service.cli.results import INPUT, read_results, rewrite_results
from rnmf_service.cli.terminal import note

Names = Sequence[str] | Mapping[Any, str]


class LocalModel:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path}: No such file or folder. For a model's name, add --server")
        self._path, self._model = path, read_results(path)

    def cells(self, region: str | None, gaps_only: bool, level: float) -> Iterator[pl.DataFrame]:
        from rnmf.answers.cells import cell_frames

        return cell_frames(self._with_data(), region, gaps_only, level=level)

    def forecast(self, given: list[str] | None, asked: dict[str, Any]) -> pl.DataFrame:
        return self._with_data().forecast(given=_as_paths(given), **asked)

    def alerts(self, data: list[str] | None, asked: dict[str, Any]) -> pl.DataFrame:
        return self._with_data().alerts(_as_paths(data), **asked)

    def project(
        self, data: list[str], asked: dict[str, Any], offers: dict[str, Any]
    ) -> ProjectionDocument:
        return self._model.project(_as_paths(data), **asked).document(**offers)

    def recommend(self, asked: dict[str, Any]) -> pl.DataFrame:
        return self._model.recommend(**asked)

    def region_table(self) -> pl.DataFrame:
        return self._model.region_table()

    def export_regions(self, path: Path) -> None:
        self._model.export_regions(path)

    def rename(self, names: Names) -> list[str]:
        files = rewrite_results(self._path, self._model.rename(names))
        note(f"Wrote {', '.join(map(str, files))}")
        return list(self._model.names)

    def _with_data(self) -> Model:
        if self._model.data is None:
            raise InputError(
                f"this needs the data that the model was fitted to, and {self._path} has no "
                f"{INPUT.format('data')} with it; `rnmf fit` and `rnmf download` write one"
            )
        return self._model


class ServerModel:
    """Tables come as Parquet files, which wait in `folder`."""

    def __init__(self, client: Client, id: str, folder: Path) -> None:
        self._models, self._id, self._file = client.models, id, folder / "answer.parquet"

    def cells(self, region: str | None, gaps_only: bool, level: float) -> Iterator[pl.DataFrame]:
        self._models.download_cells(
            self._id, self._file, region=region, gaps_only=gaps_only, level=level
        )
        table = pl.scan_parquet(self._file)
        return chain([table.head(0).collect()], table.collect_batches(chunk_size=PART_LINES))

    def forecast(self, given: list[str] | None, asked: dict[str, Any]) -> pl.DataFrame:
        self._models.download_forecast(self._id, self._file, _as_upload(given), **asked)
        return pl.read_parquet(self._file.read_bytes())

    def alerts(self, data: list[str] | None, asked: dict[str, Any]) -> pl.DataFrame:
        self._models.download_alerts(self._id, self._file, _as_upload(data), **asked)
        return pl.read_parquet(self._file.read_bytes())

    def project(
        self, data: list[str], asked: dict[str, Any], offers: dict[str, Any]
    ) -> ProjectionDocument:
        return self._models.project(self._id, _as_upload(data), **asked, **offers)

    def recommend(self, asked: dict[str, Any]) -> pl.DataFrame:
        parts = []
        for some in batch_members(members_of(asked["member"])) if asked["member"] else [None]:
            self._models.download_recommendations(self._id, self._file, **asked | {"member": some})
            parts.append(pl.read_parquet(self._file.read_bytes()))
        return pl.concat(parts)

    def region_table(self) -> pl.DataFrame:
        return pl.read_parquet(self._models.download_regions(self._id, self._file).read_bytes())

    def export_regions(self, path: Path) -> None:
        self._models.download_regions(self._id, path)

    def rename(self, names: Names) -> list[str]:
        return self._models.rename(self._id, names)


@contextmanager
def open_model(name: str, server: str | None) -> Iterator[LocalModel | ServerModel]:
    if server is None and not is_reference(name):
        yield LocalModel(Path(name))
        return
    with connect(server) as client, TemporaryDirectory(prefix="rnmf-") as folder:
        yield ServerModel(client, find_model_id(client, name), Path(folder))


def find_model_id(client: Client, name: str) -> str:
    """Give a model's id from its own, its job's or its study's, or else the latest of a name."""
    if not is_reference(name):
        return client.models.latest(name).id
    noun = name.partition("_")[0]
    if noun in ("job", "study"):
        return (client.jobs if noun == "job" else client.studies).wait(name).model or name
    return name


def _as_paths(names: list[str] | None) -> list[Path] | None:
    if ids := list(filter(is_reference, names or ())):
        raise InputError(f"{ids[0]} can only be given alone, and to a model on a server")
    return list(map(Path, names)) if names else None


def _as_upload(names: list[str] | None) -> str | list[Path] | None:
    return names[0] if names and len(names) == 1 and is_reference(names[0]) else _as_paths(names)
