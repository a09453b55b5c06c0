"""Studies and their trials."""

from sqlalchemy import ColumnElement, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from rnmf_service.store.queue_tables import UNFINISHED
from rnmf_service.store.tables import Base, Document, FitRequest


class StoredStudy(FitRequest):
    __tablename__ = "studies"
    noun = "study"
    indexed = (("status",), ("project", "status", "id"))

    plan: Mapped[Document]
    """An `rnmf.studies.plan.Plan`, which carries its version."""
    status: Mapped[str] = mapped_column(default="queued")
    """As a job's."""
    trials_done: Mapped[int] = mapped_column(default=0)
    trials_total: Mapped[int]
    result: Mapped[Document | None]
    model: Mapped[str | None]
    """The recommended setting, fitted to all the data."""
    error: Mapped[str | None]
    finished_at: Mapped[float | None]

    @property
    def request(self) -> Document:
        return dict(self.plan["request"])

    @property
    def warnings(self) -> list[str]:
        return list(self.plan["warnings"])

    @property
    def progress(self) -> dict[str, int]:
        return {"done": self.trials_done, "total": self.trials_total}

    @classmethod
    def unfinished(cls) -> ColumnElement[bool]:
        return cls.status.in_(UNFINISHED)

    @classmethod
    def needs(cls) -> tuple[ColumnElement[bool], tuple[str, ...]]:
        """The resamples are compared with the model."""
        which, columns = super().needs()
        return which, (*columns, "model")


class StoredTrial(Base):
    """What a job means to its study. It outlives the job, which a caller may delete."""

    __tablename__ = "trials"

    job: Mapped[str] = mapped_column(primary_key=True)
    study: Mapped[str] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    trial: Mapped[Document]
    outcome: Mapped[Document | None]
