"""The tables of work: jobs, their turns, checkpoints and answers, studies, trials and workers."""

from sqlalchemy import BigInteger, ColumnElement, Dialect, ForeignKey, Text, TypeDecorator, false
from sqlalchemy.orm import Mapped, mapped_column

from rnmf.views import UNFINISHED, Status
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.tables import Base, Document, FitRequest


class StatusText(TypeDecorator[Status]):
    """A `Status`, stored as its word."""

    impl = Text
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> Status | None:
        return None if value is None else Status(value)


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
    is_answer: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether it prepares an answer, whose kind is `method` and whose arguments are `params`."""
    is_small: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether it should be over in about a second."""

    status: Mapped[Status] = mapped_column(StatusText, default=Status.QUEUED)
    progress: Mapped[Document | None]
    step: Mapped[Document | None]
    """What it is doing while it is not iterating."""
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
    """When it was last promised a worker, since it began to wait."""
    workers_needed: Mapped[int] = mapped_column(default=1, server_default="1")
    """How many workers must be idle at once for its next attempt to be worth starting."""
    turns_cut_short: Mapped[int] = mapped_column(default=0, server_default="0")
    """How many attempts in a row stepped aside before they had been worth their set-up."""
    oversized_since: Mapped[float | None]
    """Since when all the live workers together have had too little memory for it."""

    @classmethod
    def unfinished(cls) -> ColumnElement[bool]:
        return cls.status.in_(UNFINISHED)

    @classmethod
    def due(cls, for_seconds: float = 0) -> ColumnElement[bool]:
        return (cls.status == Status.QUEUED) & (cls.due_at <= DatabaseNow() - for_seconds)

    @classmethod
    def listed(cls, study: str | None = None) -> ColumnElement[bool]:
        """The fits that callers submitted, or else a study's trials."""
        return (cls.study == study) & ~cls.is_answer

    @classmethod
    def needs(cls) -> tuple[ColumnElement[bool], tuple[str, ...]]:
        """An answer's job stands in nobody's way: it is deleted with what it is about."""
        which, columns = super().needs()
        return which & ~cls.is_answer, columns


class Turn(Base):
    """The workers' time that a recent attempt took. It outlives a job that is deleted."""

    __tablename__ = "turns"

    job: Mapped[str] = mapped_column(primary_key=True)
    attempt: Mapped[int] = mapped_column(primary_key=True)
    project: Mapped[str]
    lane: Mapped[int]
    workers: Mapped[int] = mapped_column(default=1)
    began_at: Mapped[float] = mapped_column(default=DatabaseNow())
    seen_at: Mapped[float] = mapped_column(default=DatabaseNow())


class PreparedAnswer(Base):
    """What a job was asked, and where its result is kept. The two are deleted together."""

    __tablename__ = "answers"

    job: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    """SHA-256 of the whole question, so that it is queued once however many ask."""
    model: Mapped[str | None] = mapped_column(index=True)
    study: Mapped[str | None] = mapped_column(index=True)
    dataset: Mapped[str | None] = mapped_column(index=True)
    """New data that was named by its id."""
    has_data: Mapped[bool]
    """Whether there is new data. Data that was sent is in chunks under `job` until it is used."""
    result: Mapped[str | None]
    """The owner of the result's chunks."""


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


class StoredStudy(FitRequest):
    __tablename__ = "studies"
    noun = "study"
    indexed = (("status",), ("project", "status", "id"))

    plan: Mapped[Document]
    """An `rnmf.studies.plan.Plan`, which carries its version."""
    status: Mapped[Status] = mapped_column(StatusText, default=Status.QUEUED)
    trials_done: Mapped[int] = mapped_column(default=0)
    trials_total: Mapped[int]
    turn_at: Mapped[float | None]
    """When a worker last took up one of its trials."""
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


class ErasedJobs(Base):
    """The sums of deleted jobs by status and length, so that metrics never count down."""

    __tablename__ = "erased_jobs"

    status: Mapped[str] = mapped_column(primary_key=True)
    bucket: Mapped[int] = mapped_column(primary_key=True)
    jobs: Mapped[int] = mapped_column(BigInteger)
    run_seconds: Mapped[float]
    barrier_seconds: Mapped[float]
    failures: Mapped[int] = mapped_column(BigInteger)
