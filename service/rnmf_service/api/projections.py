"""The route that projects new days or members onto a stored model, within the request."""

from dataclasses import replace

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field
from pydantic_core import to_json

from rnmf.answers.documents import ProjectionDocument
from rnmf.core.factorization import Axis
from rnmf.core.schema import Schema
from rnmf_service.api.answers import find_model
from rnmf_service.api.new_data import NewDataForm, NewDataJson
from rnmf_service.http.access import harmless
from rnmf_service.http.apart import read_apart
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import Label
from rnmf_service.http.json_bodies import whole
from rnmf_service.http.parsing import takes
from rnmf_service.http.prepared import await_baselines
from rnmf_service.store.answers import load_result
from rnmf_service.store.tables import StoredModel

routes = APIBlueprint("projections", __name__, url_prefix="/v1/models")

MOST_ANSWER_BYTES = 512 * 2**20


class ProjectionFields(Schema):
    axis: Axis | None = None
    """`columns` for new days, `rows` for new members. Default: as the labels or shape suggest."""
    region: Label | None = None
    """Project only this region. A single matrix is taken to be this region's."""
    recommend: int | None = Field(None, ge=1, le=1000)
    """Also recommend this many items to each new member."""
    include_bought: bool = False
    """Let those recommendations hold what the member bought."""
    group: Label | None = None
    """The group of all the new members. Lines that have the till's group columns need none."""


class ProjectionForm(NewDataForm, ProjectionFields):
    pass


class ProjectionJson(NewDataJson, ProjectionFields):
    group: Label | dict[str, Label] | None = None  # type: ignore[assignment]
    """The group of all the new members, or each one's. Lines that have the till's group columns
    need none."""


@routes.post("/<id>/projections")
@harmless
@takes(form=ProjectionForm, json=ProjectionJson)
@routes.output(ProjectionDocument)
def project(id: str, body: ProjectionForm | ProjectionJson) -> Response:
    """Express new days or members in the model's components, and score how unusual they are

    Nothing is stored, and the model does not change.
    """
    kept = await_baselines(find_row(StoredModel, id))
    text = read_apart(
        _project, id, kept and kept.header["owner"], body, most_bytes=MOST_ANSWER_BYTES
    )
    return Response(text, mimetype="application/json")


def _project(id: str, baselines: str | None, body: ProjectionForm | ProjectionJson) -> bytes:
    model, body = find_model(id), whole(body)
    if baselines and (kept := load_result(store(), baselines)):
        model = replace(model, baselines=dict(kept.arrays))
    fields = body.reading_fields()
    projection = model.project(
        body.source(model), axis=body.axis, region=body.region, group=body.group, **fields
    )
    return to_json(projection.document(body.recommend, body.include_bought), inf_nan_mode="null")
