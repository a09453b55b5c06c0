"""Routes for expected values: cells and gaps, forecasts and alerts.

A worker prepares the costly part of each, once. Any level, rate, region or format is then cut from
that result within the request.
"""

from typing import Annotated, ClassVar

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from rnmf.answers import documents
from rnmf.answers.alerts import alert_frame, check_rate, describe_unjudged
from rnmf.answers.cells import cell_frames, describe_obstacle, expected_cells
from rnmf.answers.documents import MAX_JSON_LINES
from rnmf.answers.forecasts import check_forecast, forecast_frame
from rnmf.core.arrays import Arrays
from rnmf.core.schema import Schema
from rnmf.expectation.forecasting.forecast import By
from rnmf.fitting.model import Model
from rnmf.views import WARNING_HEADER, Output
from rnmf_service.api.new_data import NewData, NewDataForm, NewDataJson
from rnmf_service.http.access import harmless
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import Label, Text
from rnmf_service.http.parsing import takes
from rnmf_service.http.prepared import await_estimates
from rnmf_service.http.tables import TABLES, Format, TableQuery, send_table
from rnmf_service.http.waiting import await_answer
from rnmf_service.store.answers import Question
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("expectations", __name__, url_prefix="/v1/models")

Level = Annotated[
    float, Field(gt=0, lt=1, description="The share of values that `low` to `high` should hold.")
]


class ChosenCell(Schema):
    region: Label | None = None
    """A model of one matrix needs none."""
    row: Label
    column: Label


class ChosenCells(TableQuery):
    cells: list[ChosenCell] = Field(max_length=MAX_JSON_LINES)
    level: Level = 0.9


class CellsQuery(TableQuery):
    format: Format = "csv"
    """JSON comes in pages; a file holds the whole answer."""
    region: str | None = None
    """Only this region's cells."""
    gaps_only: bool = False
    """Only the missing cells."""
    level: Level = 0.9


class ForecastFields(TableQuery):
    days: int = Field(7, ge=1)
    """How many days to forecast. The rest of a day that has begun is the first."""
    level: Level = 0.9
    by: By = "cell"
    """A line for each `cell`, each region's `day`, each `slot` over all regions, or each day's
    `total`."""
    region: Label | None = None
    """Only this region's lines."""


class AlertFields(TableQuery):
    rate: float = Field(0.01, gt=0, lt=1)
    """The share of ordinary region-days that may raise an alert."""
    top: int | None = Field(None, ge=1)
    """Only this many of the worst."""


class StoredData(Schema):
    dataset: Text | None = None
    """The id of a stored dataset of newer counts."""


class OptionalJson(NewDataJson):
    required: ClassVar[bool] = False


class ForecastQuery(StoredData, ForecastFields):
    pass


class ForecastForm(NewDataForm, ForecastFields):
    pass


class ForecastJson(OptionalJson, ForecastFields):
    pass


class AlertsQuery(StoredData, AlertFields):
    pass


class AlertsForm(NewDataForm, AlertFields):
    pass


class AlertsJson(OptionalJson, AlertFields):
    pass


class Cells(Output):
    items: list[documents.Cell]
    next_page_token: str | None


class Forecasts(Output):
    items: list[documents.Forecast]
    next_page_token: str | None


class Alerts(Output):
    items: list[documents.Alert]
    next_page_token: str | None


@routes.post("/<id>/expected")
@harmless
@routes.input(ChosenCells, arg_name="body")
@routes.output(Cells)
@routes.doc(responses=TABLES)
def expected(id: str, body: ChosenCells) -> Response:
    """Get the expected and observed values of chosen cells"""
    chosen = [(cell.region, cell.row, cell.column) for cell in body.cells]
    model = await_estimates(*_find_model(id))
    frame = expected_cells(model, chosen, level=body.level, warn=False)
    return _note_obstacle(send_table([frame], body, f"{id}-expected"), model)


@routes.get("/<id>/cells")
@routes.input(CellsQuery, location="query", arg_name="query")
@routes.output(Cells)
@routes.doc(responses=TABLES)
def cells(id: str, query: CellsQuery) -> Response:
    """Download every cell, or every gap, with its expected, observed and filled values"""
    row, model = _find_model(id)
    model.chosen_regions(query.region)  # A wrong one is refused before any work.
    empty = query.gaps_only and not model.training("filling gaps").tallies.missing.any()
    model = model if empty else await_estimates(row, model)
    parts = cell_frames(model, query.region, query.gaps_only, level=query.level, warn=False)
    response = send_table(parts, query, f"{id}-cells")
    return response if empty else _note_obstacle(response, model)


@routes.get("/<id>/forecast")
@routes.input(ForecastQuery, location="query", arg_name="query")
@routes.output(Forecasts)
@routes.doc(responses=TABLES)
def forecast(id: str, query: ForecastQuery) -> Response:
    """Forecast the days after the model's last"""
    return _send_forecast(id, query, OptionalJson(dataset=query.dataset))


@routes.post("/<id>/forecast")
@harmless
@takes(form=ForecastForm, json=ForecastJson)
@routes.output(Forecasts)
@routes.doc(responses=TABLES)
def forecast_given(id: str, body: ForecastForm | ForecastJson) -> Response:
    """Forecast what follows newer data, such as the rest of today

    The model does not change.
    """
    return _send_forecast(id, body, body)


@routes.get("/<id>/alerts")
@routes.input(AlertsQuery, location="query", arg_name="query")
@routes.output(Alerts)
@routes.doc(responses=TABLES)
def alerts(id: str, query: AlertsQuery) -> Response:
    """List surges, dips, dead sensors and lasting shifts, worst first"""
    return _send_alerts(id, query, OptionalJson(dataset=query.dataset))


@routes.post("/<id>/alerts")
@harmless
@takes(form=AlertsForm, json=AlertsJson)
@routes.output(Alerts)
@routes.doc(responses=TABLES)
def alerts_on_new_days(id: str, body: AlertsForm | AlertsJson) -> Response:
    """List the alerts on new days, each judged from the past alone

    The model does not change.
    """
    return _send_alerts(id, body, body)


def _note_obstacle(response: Response, model: Model) -> Response:
    """Tell the caller why the values have no intervals, where the library would warn."""
    if obstacle := describe_obstacle(model):
        response.headers[WARNING_HEADER] = obstacle
    return response


def _send_forecast(id: str, asked: ForecastFields, given: NewData) -> Response:
    row, model = _find_model(id)
    check_forecast(model, asked.days, asked.level, asked.by, asked.region)
    arrays = _await_arrays("forecast", row, model, given, {"days": asked.days})
    frame = forecast_frame(model, arrays, asked.level, asked.by, asked.region)
    return send_table([frame], asked, f"{id}-forecast")


def _send_alerts(id: str, asked: AlertFields, given: NewData) -> Response:
    row, model = _find_model(id)
    check_rate(asked.rate)
    episodes = _await_arrays("alerts", row, model, given, {})
    frame = alert_frame(model, episodes, asked.rate)
    worst = frame.slice(0, min(asked.top or len(frame), len(frame)))
    response = send_table([worst], asked, f"{id}-alerts")
    if unjudged := describe_unjudged(episodes):
        response.headers[WARNING_HEADER] = unjudged
    return response


def _find_model(id: str) -> tuple[StoredModel, Model]:
    row = find_row(StoredModel, id)
    return row, load_model(store(), row)


def _await_arrays(
    kind: str, row: StoredModel, model: Model, given: NewData, arguments: Document
) -> Arrays:
    """New data is read here, as an upload is, so that a worker needs no file."""
    data = given.new_days(model, row.id)
    stored = getattr(given, "dataset", None)
    return await_answer(Question(kind, row, arguments, data=data, dataset=stored)).arrays
