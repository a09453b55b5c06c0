"""Prepared answers: questions that are queued once, and their results, which are kept."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

import rnmf
from rnmf.inputs import Dataset
from rnmf.views import Status
from rnmf_service.store import cache, chunks, queue, resources, space
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import dataset_parts, load_dataset
from rnmf_service.store.errors import NotFoundError, QueueFullError
from rnmf_service.store.job_tables import Job, PreparedAnswer, StoredStudy
from rnmf_service.store.region_arrays import RegionArray, split_result
from rnmf_service.store.resources import KEEP, Filing, find
from rnmf_service.store.tables import Document, StoredDataset, StoredModel

PART = "answer"
KEPT_OF_A_KIND = 32
"""A model keeps this many answers of one kind about new data, and as many about its own."""
MOST_WAITING = 500
"""The answers that one project may have waiting."""


@dataclass(frozen=True)
class Question:
    """All that decides an answer. It is about a model, a study or both."""

    kind: str
    model: StoredModel | None
    arguments: Document = field(default_factory=dict)
    study: StoredStudy | None = None
    data: Dataset | None = None
    """New data, such as this morning's counts."""
    dataset: str | None = None
    """The id of `data`, if it is stored."""


class AnswerState(NamedTuple):
    job: str
    status: Status
    error: str | None
    result: str | None
    """The owner of the result's chunks, once the job has succeeded."""


_STATE = select(Job.id, Job.status, Job.error, PreparedAnswer.result).join(
    PreparedAnswer, PreparedAnswer.job == Job.id
)


def request_answer(store: Store, question: Question) -> AnswerState:
    """Queue a question, unless its answer is kept or under way. Then send a wake-up."""
    subject = question.model or question.study
    assert subject is not None
    job = Filing(subject.project).new(
        Job,
        is_answer=True,
        method=question.kind,
        params=question.arguments,
        dataset=subject.dataset,
    )
    sent = _encode_sent_data(job.id, question)
    answer = PreparedAnswer(
        job=job.id,
        model=question.model and question.model.id,
        study=question.study and question.study.id,
        dataset=question.dataset,
        has_data=question.data is not None,
    )
    answer.digest = _digest(job, answer, sent)
    earlier = _state_by_digest(store, answer.digest)
    if earlier and earlier.status not in (Status.FAILED, Status.CANCELLED):
        return earlier
    try:
        with chunks.write_chunks(store, sent) as session:
            _check_question(session, job, answer)
            _erase_jobs(
                session, [*_surplus_jobs(session, job, answer), *([earlier.job] if earlier else [])]
            )
            session.add(answer)
            queue.enqueue_job(session, job)
    except IntegrityError:  # Another caller asked the same at the same moment.
        if twin := _state_by_digest(store, answer.digest):
            return twin
        raise
    return AnswerState(job.id, Status.QUEUED, None, None)


def read_state(store: Store, job_id: str) -> AnswerState | None:
    """Tell how an answer stands. None if it has been deleted."""
    with store.read() as session:
        row = session.execute(_STATE.where(Job.id == job_id)).first()
    return row and AnswerState(*row)


def load_question(store: Store, job: Job) -> Question:
    """Give the question that a claimed job is to answer."""
    with store.read() as session:
        if (answer := session.get(PreparedAnswer, job.id)) is None:
            raise queue.SupersededError
        model = find(session, StoredModel, job.project, answer.model) if answer.model else None
        study = find(session, StoredStudy, job.project, answer.study) if answer.study else None
    data = load_dataset(store, answer.dataset or job.id) if answer.has_data else None
    return Question(job.method, model, job.params, study, data, answer.dataset)


def keep_result(store: Store, claim: queue.Claim, result: Part) -> None:
    """Store a result and end its job, unless the attempt has been superseded."""
    owner = f"answer_{secrets.token_hex(12)}"  # A stale attempt may be writing one too.
    with chunks.write_chunks(store, chunks.encode(owner, split_result(PART, result))) as session:
        job = queue.hold_job(session, claim)
        session.get_one(PreparedAnswer, job.id).result = owner
        chunks.drop(session, job.id)
        queue.complete_job(session, job, None)
    cache.forget(job.id)


def load_result(store: Store, owner: str) -> Part | None:
    """Give a result, which is shared: change nothing in it. None if it has been deleted."""
    try:
        header, arrays = chunks.get_cached(store, owner, PART)
    except NotFoundError:
        return None
    by_region: dict[str, Any] = {
        name: RegionArray(store, owner, name, *cut) for name, cut in header["cuts"].items()
    }
    return Part({**header, "owner": owner}, arrays | by_region)


def _encode_sent_data(owner: str, question: Question) -> list[chunks.Row]:
    if question.data is None or question.dataset:
        return []
    # The report names files, and the same counts under another name are the same question.
    about = question.data.about.copy()
    about.pop("report", None)
    return list(chunks.encode(owner, dataset_parts(replace(question.data, about=about))))


def _digest(job: Job, answer: PreparedAnswer, sent: list[chunks.Row]) -> str:
    """The release is a part of it, since the next may answer better."""
    asked = [rnmf.__version__, job.method, job.params, answer.model, answer.study, answer.dataset]
    digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode())
    for row in sent:
        digest.update(row["content"])
    return digest.hexdigest()


def _state_by_digest(store: Store, digest: str) -> AnswerState | None:
    with store.read() as session:
        row = session.execute(_STATE.where(PreparedAnswer.digest == digest)).first()
    return row and AnswerState(*row)


def _check_question(session: Session, job: Job, answer: PreparedAnswer) -> None:
    """Hold what the question is about, so that a racing delete finds the answer and takes it."""
    about = {StoredModel: answer.model, StoredStudy: answer.study, StoredDataset: answer.dataset}
    for table, id in about.items():
        if id is not None:
            find(session, table, job.project, id, KEEP)
    space.require_room_for_work(session)
    if queue.count_queued(session, job.project, answers=True) >= MOST_WAITING:
        raise QueueFullError(f"this project has {MOST_WAITING} answers waiting; try again later")


def _surplus_jobs(session: Session, job: Job, answer: PreparedAnswer) -> Sequence[str]:
    """Give the oldest answers like this one, which must go to make room for it."""
    about = (
        PreparedAnswer.model == answer.model
        if answer.model
        else PreparedAnswer.study == answer.study
    )
    alike = about, PreparedAnswer.has_data == answer.has_data, Job.method == job.method
    finished = _STATE.with_only_columns(Job.id).where(*alike, ~Job.unfinished())
    return session.scalars(finished.order_by(Job.id.desc()).offset(KEPT_OF_A_KIND - 1)).all()


def _erase_jobs(session: Session, ids: Sequence[str]) -> None:
    free = select(Job.id).where(Job.id.in_(ids)).order_by(Job.id).with_for_update()
    if ids and (held := session.scalars(free).all()):
        resources.erase(session, Job, held)
