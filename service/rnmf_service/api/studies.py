"""Routes for studies."""

from apiflask import APIBlueprint

from rnmf.studies.request import StudyRequest
from rnmf.views import Status, StudyView
from rnmf_service.api.jobs import Inputs
from rnmf_service.http.collection import ListQuery, add_collection, create_once
from rnmf_service.http.context import find_row, store, wake_workers
from rnmf_service.http.fields import Naming
from rnmf_service.http.waiting import await_row
from rnmf_service.jobs.submission import submit_study
from rnmf_service.store import space
from rnmf_service.store.job_tables import StoredStudy
from rnmf_service.store.queue import cancel_study

routes = APIBlueprint("studies", __name__, url_prefix="/v1/studies")


class StudySubmission(Naming, StudyRequest, Inputs):
    """Each candidate is given only those of the inputs that its method takes."""


class StudyQuery(ListQuery):
    status: Status | None = None
    """Only studies in this state."""


add_collection(routes, StoredStudy, StudyView, StudyQuery)


@routes.post("")
@routes.input(StudySubmission, arg_name="body")
@routes.output(StudyView, 202)
def create(body: StudySubmission) -> StoredStudy:
    """Compare methods and settings on shared splits

    Its trials are jobs, listed by `GET /v1/jobs?study=ID`.
    """
    request = StudyRequest.parse(body.model_dump(include=set(StudyRequest.model_fields)))
    inputs = body.model_dump(include=set(Inputs.model_fields))
    study = create_once(
        StoredStudy, body, lambda new: submit_study(store(), new, request, **inputs)
    )
    wake_workers(study.trials_total)
    return await_row(StoredStudy, study)


@routes.post("/<id>/cancel")
@routes.output(StudyView)
def cancel(id: str) -> StoredStudy:
    """Cancel a study and its trials

    A study that has already ended stays as it is.
    """
    study = find_row(StoredStudy, id)
    with space.write_to_free(store()) as session:
        cancel_study(session, study.id)
    return find_row(StoredStudy, id)
