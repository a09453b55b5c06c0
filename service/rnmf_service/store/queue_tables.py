"""The queue's tables: jobs, their checkpoints and the workers that run them."""

from sqlalchemy import BigInteger, ColumnElement, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.tables import Base, Document, FitRequest

UNFINISHED = ("queued", "running")


class Job(FitRequest):
    __tablename__ = "jobs"
    noun = "job"
    indexed = (("status",), ("project", "status", "id"), ("study",))

    method: Mapped[str]
    params: Mapped[Document]
    workers: Mapped[int | None]
    """The crew size wanted. None leaves it to the leader."""
    warnings: Mapped[list[str]] = mapped_column(default=list)
    study: Mapped[str | None] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    """The study that this job is a trial of."""

    status: Mapped[str] = mapped_column(default="queued")
    """`queued`, `running`, `succeeded`, `failed` or `cancelled`."""
    progress: Mapped[Document | None]
    workers_used: Mapped[int | None]
    """The size of the latest attempt's crew."""
    model: Mapped[str | None]
    error: Mapped[str | None]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]
    run_seconds: Mapped[float] = mapped_column(default=0.0)
    barrier_seconds: Mapped[float] = mapped_column(default=0.0)
    """How much of `run_seconds` its leaders spent waiting for their crews."""

    attempt: Mapped[int] = mapped_column(default=0)
    """Raised by every claim. A write that names an older attempt is refused."""
    failures: Mapped[int] = mapped_column(default=0)
    """The attempts that ended with a lost worker or a fault."""
    interrupted: Mapped[bool] = mapped_column(default=False)
    """Whether it waits after such a failure, which puts it at the head of the queue."""
    lease_until: Mapped[float | None]
    due_at: Mapped[float] = mapped_column(default=DatabaseNow())
    """When it may be claimed."""
    room_made_at: Mapped[float] = mapped_column(default=0.0)
    """When a longer job last stepped aside for it."""
    oversized_since: Mapped[float | None]
    """Since when all the live workers together have had too little memory for it."""

    @classmethod
    def unfinished(cls) -> ColumnElement[bool]:
        return cls.status.in_(UNFINISHED)


class Checkpoint(Base):
    """Names the chunks that hold an unfinished job's latest state."""

    __tablename__ = "checkpoints"

    job: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str]
    version: Mapped[str]
    """The release that wrote it. Any other starts the job afresh."""


class Worker(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    pid: Mapped[int]
    version: Mapped[str]
    threads: Mapped[int]
    memory_bytes: Mapped[int] = mapped_column(BigInteger)
    started_at: Mapped[float] = mapped_column(default=DatabaseNow())
    seen_at: Mapped[float] = mapped_column(default=DatabaseNow())

    job: Mapped[str | None]
    """The job that it last took part in. It is busy for as long as that attempt runs."""
    attempt: Mapped[int | None]
    member: Mapped[int | None]
    """Its place in that crew. The leader is 0."""
