"""A set-up: all that a person has chosen so far. Nothing has to be entered or sent twice."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

from flask import redirect, url_for
from pydantic import BaseModel
from werkzeug.wrappers import Response

from rnmf.core.errors import InputError
from rnmf.reading.files.sources import Upload
from rnmf.reading.suggesting.roles import Subject
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.http.uploads import this_request
from rnmf_service.store import resources, setups, space
from rnmf_service.store.errors import ConflictError, NotFoundError, NotReadyError, QueueFullError
from rnmf_service.store.tables import Document, StoredDataset

Use = Literal["data", "names", "groups", "map", "neighbours", "nothing"]

OWN_MAP = "files"
ANYWHERE = ""
"""The field of a refusal that names none."""


class ChosenFile(BaseModel):
    key: str
    name: str
    size: int
    use: Use = "data"
    titles: list[str] = []
    lines: list[list[str]] = []


class Step(BaseModel):
    """One page's fields, and what came of trying them."""

    fields: dict[str, Any] = {}
    preview: Document | None = None
    refusals: dict[str, str] = {}

    def values_of(self, name: str) -> list[str]:
        """Give a field's values as text, whether it takes one or several."""
        value = self.fields.get(name, [])
        return [str(one) for one in (value if isinstance(value, list) else [value])]

    @contextmanager
    def trying(self, **renamed: str) -> Iterator[None]:
        """Keep a refusal, to be shown beside its field. `renamed` gives the form's own names."""
        try:
            yield
        except (InputError, ConflictError, NotReadyError, QueueFullError) as error:
            faults = getattr(error, "fields", None) or {ANYWHERE: str(error)}
            for path, why in faults.items():
                field = path.removeprefix("params.").split(".")[0]
                self.refusals[renamed.get(field, field)] = why


class Setup(BaseModel):
    id: str
    name: str = ""
    files: list[ChosenFile] = []
    subject: Subject | Literal["cells"] = "places"
    model: str | None = None
    """The model to refit, whose dataset the files continue."""
    columns: Step = Step()
    dates: dict[str, str] = {}
    """The `start` and `end` among its fields, if they were suggested."""
    dataset: str | None = None
    membership: str | None = None
    """With `dataset`, what has been stored of the files."""
    files_gave_dataset: bool = True
    """False if it began from a stored dataset."""
    map: str = ""
    """`OWN_MAP`, a stored graph's id, or empty for none."""
    properties: list[str] = []
    """Those of its own map."""
    fit: Step = Step()

    @classmethod
    def begin(cls, **values: Any) -> Self:
        setup = cls(id=setups.begin(store(), caller().project), **values)
        setup.save()
        return setup

    @classmethod
    def load(cls, id: str) -> Self:
        return cls.model_validate(setups.load_document(store(), caller().project, id, "state"))

    @classmethod
    def unfinished(cls) -> list[Self]:
        found = []
        for id in setups.unfinished(store(), caller().project):
            with suppress(NotFoundError):
                found.append(cls.load(id))
        return found

    def save(self) -> None:
        document = self.model_dump(mode="json")
        setups.save_document(store(), caller().project, self.id, "state", document)

    def show(self, page: Literal["columns", "fit"], anchor: str | None = None) -> Response:
        """Save, and send the browser to a page that it may reload."""
        self.save()
        return redirect(url_for(f"web.{page}.show", id=self.id, _anchor=anchor), 303)

    def discard(self) -> None:
        setups.discard(store(), caller().project, self.id)

    def forget_stored(self) -> None:
        """Remove what a reading of these files stored, unless it has come into use."""
        with suppress(NotFoundError, ConflictError):
            if self.dataset and self.files_gave_dataset:
                row = find_row(StoredDataset, self.dataset)
                with space.write_to_free(store()) as session:
                    for id in filter(None, (row.id, row.totals, row.membership, self.membership)):
                        resources.remove(session, StoredDataset, row.project, id)
        self.dataset = self.membership = None

    def used_as(self, *uses: Use) -> list[ChosenFile]:
        return [file for file in self.files if file.use in uses]

    def keep(self, upload: Upload) -> ChosenFile:
        key = setups.save_file(store(), caller().project, self.id, setups.read_pieces(upload.path))
        self.files.append(ChosenFile(key=key, name=upload.name, size=upload.path.stat().st_size))
        return self.files[-1]

    def remove(self, file: ChosenFile) -> None:
        self.files.remove(file)
        self.save()
        setups.drop_file(store(), caller().project, self.id, file.key)

    def fetch(self, file: ChosenFile) -> Upload:
        """Give a copy that lasts as long as the request."""
        path = this_request().upload_folder / file.key
        if not path.exists():
            setups.copy_file(store(), caller().project, self.id, file.key, file.size, path)
        return Upload(path, file.name)
