"""Preparing the answers that cost too much for a request. `PREPARERS` lists their kinds."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from rnmf.answers.alerts import find_episodes
from rnmf.answers.cells import estimate_cells
from rnmf.answers.components import region_amounts
from rnmf.answers.forecasts import compute_forecast
from rnmf.answers.new_data import new_data
from rnmf.answers.surprise import keep_baselines
from rnmf.core.arrays import Arrays
from rnmf.core.errors import InputError, LimitError
from rnmf.fitting.model import Model
from rnmf.report import model_report, study_report
from rnmf.report.outlook import DAYS_AHEAD, Prepared
from rnmf.studies.results import Study, StudyResult
from rnmf_service.processes import pulse
from rnmf_service.store import answers, queue
from rnmf_service.store.answers import Question
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import StoredModel

log = logging.getLogger(__name__)

_standing_in = threading.Lock()


def _compute_baselines(store: Store, question: Question) -> Part:
    model = _model_of(store, question)
    keep_baselines(model)
    axes = {"typical_days": 0, "totals": 0, "columns": 1}
    cut = {name: axes[name] for name in axes.keys() & model.baselines.keys()}
    return Part({"by_region": cut}, dict(model.baselines))


def _locate_patterns(store: Store, question: Question) -> Part:
    return Part({}, {"regions": region_amounts(_model_of(store, question)).values})


def _estimate_cells(store: Store, question: Question) -> Part:
    estimates = estimate_cells(_model_of(store, question))
    # These are as large as the data, and most calls want one region or a few cells.
    return Part(
        {"by_region": {name: 0 for name, each in estimates.items() if each.ndim == 3}}, estimates
    )


def _compute_forecast(store: Store, question: Question) -> Part:
    model, given = _model_of(store, question), question.data
    if given is not None:
        given, _ = new_data(model, given, "columns", None, {})
    return Part({}, compute_forecast(model, question.arguments["days"], given))


def _find_episodes(store: Store, question: Question) -> Part:
    return Part({}, find_episodes(_model_of(store, question), question.data))


def _draw_report(store: Store, question: Question) -> Part:
    """A study whose model has since been deleted has the comparison alone."""
    model, study = question.model, question.study
    subject = study or model
    assert subject is not None
    result = StudyResult.model_validate(study.result) if study else None
    graph = load_graph(store, subject.graph, geometry=True) if model and subject.graph else None
    named = (
        replace(load_model(store, model), names=tuple(question.arguments["names"]))
        if model
        else None
    )
    prepared = None
    if model and named:
        prepared = Prepared.gather(named, outlook_questions(model), partial(_recall, store))
    if result is None:
        assert named is not None
        report = model_report(named, subject.name, graph, prepared=prepared)
    else:
        whole = Study(**dict(result), model=named) if named else result
        report = study_report(whole, subject.name, graph, prepared=prepared)
    return Part({"title": report.title, "body": str(report.body), "lookup": str(report.lookup)}, {})


def outlook_questions(model: StoredModel) -> list[Question]:
    """Give the questions whose answers reports and pages show."""
    return [Question("alerts", model), Question("forecast", model, {"days": DAYS_AHEAD})]


def _recall(store: Store, question: Question) -> Arrays:
    """Give an answer that the caller waited for first. Work it out if it has gone since."""
    owner = answers.request_answer(store, question).result
    kept = answers.load_result(store, owner) if owner else None
    raise_refusal(result := kept or PREPARERS[question.kind](store, question))
    return result.arrays


def _model_of(store: Store, question: Question) -> Model:
    assert question.model is not None
    return load_model(store, question.model)


PREPARERS: dict[str, Callable[[Store, Question], Part]] = {
    "baselines": _compute_baselines,
    "regions": _locate_patterns,
    "estimates": _estimate_cells,
    "forecast": _compute_forecast,
    "alerts": _find_episodes,
    "report": _draw_report,
}
"""Each gives the same result for the same question, or raises an `InputError`."""


def prepare_answer(store: Store, claim: queue.Claim) -> None:
    """Answer a claimed job's question and keep the result. A refusal is a result too."""
    question = answers.load_question(store, claim.job)
    try:
        result = PREPARERS[question.kind](store, question)
    except InputError as error:
        limit = isinstance(error, LimitError)
        result = Part({"refusal": [str(error), error.fields, limit]}, {})
    answers.keep_result(store, claim, result)
    log.info(
        "the answer is ready", extra={"kind": question.kind, "seconds": round(claim.seconds, 3)}
    )


def raise_refusal(result: Part) -> None:
    """Raise the error that preparing this result met, if it met one."""
    if "refusal" in result.header:
        message, fields, limit = result.header["refusal"]
        raise (LimitError if limit else InputError)(message, fields=fields)


def stand_in_for_worker(store: Store, job_id: str) -> bool:
    """Prepare an answer in this process, one at a time, and say whether it was free to take."""
    if not _standing_in.acquire(blocking=False):
        return False
    try:
        with store.write() as session:
            claim = queue.claim_next_job(session, store.settings.lease_seconds, only=job_id)
        if claim is not None:
            with suppress(queue.SupersededError):
                _prepare_under_lease(store, claim)
        return claim is not None
    finally:
        _standing_in.release()


def _prepare_under_lease(store: Store, claim: queue.Claim) -> None:
    lease = store.settings.lease_seconds

    def renew() -> None:
        with suppress(queue.SupersededError), store.write() as session:
            queue.renew_lease(queue.hold_job(session, claim), lease)

    try:
        with pulse(renew, lease / 4):
            prepare_answer(store, claim)
    except Exception:
        with store.write() as session:
            queue.fail_job(session, queue.hold_job(session, claim), "the API's log has the cause")
        raise
