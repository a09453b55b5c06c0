"""Writing a model, or its factors, to a path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from uuid import uuid4

from rnmf.answers.exports import write_factors
from rnmf.answers.packing import write_model
from rnmf.answers.surprise import keep_baselines
from rnmf.model import Model


def save(model: Model, path: Path) -> None:
    with replacing(path) as file:
        write_complete(model, file)


def write_complete(model: Model, file: IO[bytes]) -> None:
    """Write a model that can score days and members without its data."""
    keep_baselines(model)
    write_model(model, file)


def export(model: Model, path: Path, region: object) -> None:
    with replacing(path) as file:
        write_factors(model, path.suffix.lower().removeprefix("."), file, region)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes `path`'s place once it is whole, so a failure loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
