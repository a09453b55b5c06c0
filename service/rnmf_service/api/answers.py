"""Routes that ask a stored model about the data it was fitted to."""

from functools import partial
from typing import Annotated, Literal

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from rnmf.answers import documents
from rnmf.answers.components import Component
from rnmf.answers.documents import MAX_JSON_LINES
from rnmf.answers.exports import MEDIA_TYPES
from rnmf.answers.offers import recommend_page
from rnmf.answers.region_table import GEOJSON, write_geojson
from rnmf.answers.region_types import MOST_TYPES, RegionType
from rnmf.core.schema import Schema
from rnmf.core.writing import write_table
from rnmf.fitting.model import Model
from rnmf.views import Output
from rnmf_service.http.context import find_row, store
from rnmf_service.http.prepared import await_located_model, await_scoring_model, with_map
from rnmf_service.http.responses import describe_downloads, send_attachment
from rnmf_service.http.tables import TABLES, PageSize, PageToken, TableQuery, send_table
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("answers", __name__, url_prefix="/v1/models")

Top = Annotated[int, Field(ge=1, le=10_000, description="The length of each list.")]


class TopQuery(Schema):
    top: Top = 10


class SegmentsQuery(Schema):
    top: int = Field(5, ge=1, le=1000)
    """The most signature items, and groups, to list for each segment."""


class MembersQuery(Schema):
    format: Literal["json", "csv", "parquet"] = "json"
    """JSON comes in pages; a file holds the whole answer."""
    page_size: int = Field(1000, ge=1, le=MAX_JSON_LINES)
    """The most members in one page."""
    page_token: PageToken = ""


class ComponentsQuery(Schema):
    top: int = Field(10, ge=1, le=1000)
    """The length of each list."""


class RegionTypesQuery(Schema):
    count: int | None = Field(None, ge=1, le=MOST_TYPES)
    """The number of types. Default: the fewest that describe the regions well."""


class RegionsQuery(Schema):
    format: Literal["json", "csv", "parquet", "geojson"] = "json"
    """JSON comes in pages; a file holds the whole answer. GeoJSON also holds the graph's map."""
    page_size: PageSize = MAX_JSON_LINES
    page_token: PageToken = ""


class DaysQuery(TopQuery):
    region: str | None = None
    """Score this region alone."""


class SimilarQuery(TopQuery):
    region: str


class RecommendationsQuery(TopQuery, MembersQuery):
    member: tuple[str, ...] | None = None
    """Repeat it for several. With no member and no group, the answer is for everyone."""
    group: str | None = None
    include_bought: bool = False
    """Do not leave out what was already bought."""
    region: str | None = None
    """Needed only where the model has several."""


class Segments(Output):
    items: list[documents.Segment]


class SegmentMembers(Output):
    items: list[documents.SegmentMember]
    next_page_token: str | None


class Components(Output):
    items: list[Component]


class RegionTypes(Output):
    items: list[RegionType]


class Regions(Output):
    items: list[documents.RegionLine]
    next_page_token: str | None


class Recommendations(Output):
    items: list[documents.MemberOffer] | list[documents.GroupOffer]
    next_page_token: str | None


class UnusualDays(Output):
    items: list[documents.DayScore]


class UnusualRegionDays(Output):
    items: list[documents.RegionDayScore]


class SimilarRegions(Output):
    items: list[documents.SimilarRegion]


def find_model(id: str) -> Model:
    return load_model(store(), find_row(StoredModel, id))


@routes.get("/<id>/components")
@routes.input(ComponentsQuery, location="query", arg_name="query")
@routes.output(Components)
def components(id: str, query: ComponentsQuery) -> Document:
    """Describe each component: its share, peak rows and top regions or items"""
    return {"items": await_located_model(find_row(StoredModel, id)).components(query.top)}


@routes.get("/<id>/region-types")
@routes.input(RegionTypesQuery, location="query", arg_name="query")
@routes.output(RegionTypes)
def region_types(id: str, query: RegionTypesQuery) -> Document:
    """Group the regions by their mix of patterns"""
    return {"items": await_located_model(find_row(StoredModel, id)).region_types(query.count)}


@routes.get("/<id>/regions")
@routes.input(RegionsQuery, location="query", arg_name="query")
@routes.output(Regions)
@routes.doc(responses=describe_downloads(MEDIA_TYPES["csv"], MEDIA_TYPES["parquet"], GEOJSON))
def regions(id: str, query: RegionsQuery) -> Response:
    """List each region's type, and each pattern's share of it and lift"""
    row = find_row(StoredModel, id)
    model = with_map(row, await_located_model(row))
    if query.format == "geojson":
        return send_attachment(partial(write_geojson, model), GEOJSON, f"{id}-regions.geojson")
    return send_table([model.region_table()], TableQuery(**dict(query)), f"{id}-regions")


@routes.get("/<id>/segments")
@routes.input(SegmentsQuery, location="query", arg_name="query")
@routes.output(Segments)
def segments(id: str, query: SegmentsQuery) -> Document:
    """Describe each segment of members: its name, size, signature items and typical groups"""
    return {"items": find_model(id).segments(query.top)}


@routes.get("/<id>/segment-members")
@routes.input(MembersQuery, location="query", arg_name="query")
@routes.output(SegmentMembers)
@routes.doc(responses=TABLES)
def segment_members(id: str, query: MembersQuery) -> Document | Response:
    """List each member's segment"""
    members = find_model(id).segment_members()
    if (format := query.format) != "json":
        return send_attachment(
            lambda file: write_table(iter([members]), format, file),
            MEDIA_TYPES[format],
            f"{id}-segment-members.{format}",
        )
    start = int(query.page_token or 0)
    end = start + query.page_size
    following = str(end) if end < len(members) else None
    return {"items": members[start:end].to_dicts(), "next_page_token": following}


@routes.get("/<id>/recommendations")
@routes.input(RecommendationsQuery, location="query", arg_name="query")
@routes.output(Recommendations)
@routes.doc(responses=TABLES)
def recommendations(id: str, query: RecommendationsQuery) -> Document | Response:
    """Recommend items to members, a group or everyone"""
    model = find_model(id)
    request = query.model_dump(exclude={"format", "page_size", "page_token"})
    if (format := query.format) != "json":
        return send_attachment(
            lambda file: write_table(iter([model.recommend(**request)]), format, file),
            MEDIA_TYPES[format],
            f"{id}-recommendations.{format}",
        )
    size = min(query.page_size, MAX_JSON_LINES // query.top)
    offers, following = recommend_page(model, int(query.page_token or 0), size, **request)
    return {"items": offers.to_dicts(), "next_page_token": following and str(following)}


@routes.get("/<id>/unusual-days")
@routes.input(DaysQuery, location="query", arg_name="query")
@routes.output(UnusualDays)
def unusual_days(id: str, query: DaysQuery) -> Document:
    """List the days that are furthest from a typical such weekday"""
    return {
        "items": await_scoring_model(id).unusual_days(query.top, region=query.region).to_dicts()
    }


@routes.get("/<id>/unusual-region-days")
@routes.input(TopQuery, location="query", arg_name="query")
@routes.output(UnusualRegionDays)
def unusual_region_days(id: str, query: TopQuery) -> Document:
    """List the single regions' days that are furthest from typical for that region"""
    return {"items": await_scoring_model(id).unusual_region_days(query.top).to_dicts()}


@routes.get("/<id>/similar-regions")
@routes.input(SimilarQuery, location="query", arg_name="query")
@routes.output(SimilarRegions)
def similar_regions(id: str, query: SimilarQuery) -> Document:
    """List the regions most like a given one"""
    return {"items": find_model(id).similar_regions(query.region, query.top).to_dicts()}
