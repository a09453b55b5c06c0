"""The tables of what callers store. Times are seconds since 1970, by the database's clock."""

import secrets
import time
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, declared_attr, mapped_column

from rnmf.params import FURTHER_INPUTS
from rnmf_service.store.database import DatabaseNow

Document = dict[str, Any]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        Document: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
    }


class Resource(Base):
    """A member of a collection that belongs to one project."""

    __abstract__ = True
    noun: ClassVar[str]
    """What messages call one, and how its id starts."""
    indexed: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Further indexes, each as the names of its columns."""

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-1)
    project: Mapped[str]
    name: Mapped[str | None]
    tags: Mapped[list[str]] = mapped_column(default=list)
    created_at: Mapped[float] = mapped_column(default=DatabaseNow())
    idempotency_key: Mapped[str | None]
    """Stored with the thing itself, so that no crash can keep one without the other."""
    request_digest: Mapped[str | None]

    @declared_attr.directive
    def __table_args__(cls) -> tuple[Index, ...]:
        return (
            Index(None, "project", "id"),
            Index(None, "project", "name", "id"),
            Index(None, "project", "idempotency_key", unique=True),
            *(Index(None, *columns) for columns in cls.indexed),
        )

    @classmethod
    def new_id(cls) -> str:
        """Ids sort by age, so a list needs no other order and a page token is an id."""
        return f"{cls.noun}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


class FitRequest(Resource):
    """A job, study or model: it names the stored things that go into a fit."""

    __abstract__ = True

    dataset: Mapped[str]
    graph: Mapped[str | None]
    totals: Mapped[str | None]
    membership: Mapped[str | None]
    validation: Mapped[str | None]
    init: Mapped[str | None]
    """The model that the fit starts from."""

    @classmethod
    def unfinished(cls) -> ColumnElement[bool]:
        """Which rows still have work to come. They cannot be deleted, nor can their inputs."""
        return ~true()

    @classmethod
    def needs(cls) -> tuple[ColumnElement[bool], tuple[str, ...]]:
        """Which rows keep their inputs from being deleted, and the columns that name those."""
        return cls.unfinished(), ("dataset", "graph", *FURTHER_INPUTS, "init")


class StoredDataset(Resource):
    __tablename__ = "datasets"
    noun = "dataset"

    shape: Mapped[Document]
    total: Mapped[float]
    missing_cells: Mapped[int] = mapped_column(BigInteger)
    nonzero_cells: Mapped[int] = mapped_column(BigInteger)
    absent: Mapped[str]
    report: Mapped[Document]
    extends: Mapped[str | None]
    totals: Mapped[str | None]
    """With `membership`, the datasets that were split from the same till export."""
    membership: Mapped[str | None]


class StoredGraph(Resource):
    __tablename__ = "graphs"
    noun = "graph"

    node_count: Mapped[int]
    edge_count: Mapped[int]
    color_count: Mapped[int]
    isolated: Mapped[list[str]]
    report: Mapped[Document]


class StoredModel(FitRequest):
    __tablename__ = "models"
    noun = "model"
    indexed = (("project", "dataset", "id"),)

    job: Mapped[str]
    method: Mapped[str]
    params: Mapped[Document]
    metrics: Mapped[Document]
    shape: Mapped[Document]
    warnings: Mapped[list[str]]
    version: Mapped[str]
    """The release of rnmf that fitted it."""
    component_names: Mapped[list[str]]

    @property
    def converged(self) -> bool:
        return bool(self.metrics["converged"])

    @classmethod
    def needs(cls) -> tuple[ColumnElement[bool], tuple[str, ...]]:
        """Answers and refits read a model's data again, but never the model it started from."""
        return true(), ("dataset", "graph", *FURTHER_INPUTS)


class Tag(Base):
    """The resources' tags again, as an index for filtering."""

    __tablename__ = "tags"

    project: Mapped[str] = mapped_column(primary_key=True)
    noun: Mapped[str] = mapped_column(primary_key=True)
    tag: Mapped[str] = mapped_column(primary_key=True)
    resource: Mapped[str] = mapped_column(primary_key=True, index=True)


class Chunk(Base):
    """A compressed piece, of bounded size, of one part of an owner's arrays."""

    __tablename__ = "chunks"

    owner: Mapped[str] = mapped_column(primary_key=True)
    part: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Draft(Base):
    """Marks chunks whose owner is not committed yet, so that a crash leaves nothing for good."""

    __tablename__ = "drafts"

    owner: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=DatabaseNow())
    job: Mapped[str | None]
    """Whose crew writes it. Such a draft goes with its attempt or its job, and never by age."""


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    """SHA-256 of the key, which itself is never stored."""
    project: Mapped[str]
    read_only: Mapped[bool]
    name: Mapped[str | None]
    from_environment: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default=DatabaseNow())
    revoked_at: Mapped[float | None]


class SignIn(Base):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """SHA-256 of the cookie's token, which itself is never stored."""
    key: Mapped[str] = mapped_column(ForeignKey("api_keys.id", ondelete="CASCADE"))
    expires_at: Mapped[float] = mapped_column(index=True)
