"""One rule joins labels that two sources spell differently."""

import numpy as np
import pytest

import rnmf
from rnmf import Dataset, Graph
from rnmf.core.spelling import group_spellings, match_spellings
from rnmf.report import model_report

SPELLINGS = [
    (("20246.0", "20247.0", "T-7"), ("20246", "20247", "T-7")),
    (("6001", "6013", "36061"), ("06001", "06013", "36061")),
    (("4120.1", "4120.01", "4121"), ("4120.10", "4120.01", "4121.00")),
    (("OLD  TOWN", "Harbour", "6 | north"), ("Old Town", "harbour", "06 | North")),
]
COUNTS = np.random.default_rng(0).poisson(20, (3, 3, 4)).astype(float)


def joins(warnings):
    return [text for text in warnings if "spelled differently" in text]


@pytest.mark.parametrize(
    ("given", "known", "matches"),
    [
        (["7"], ["007"], {"7": "007"}),
        (["0", "-3.50"], ["00", "-03.5"], {"0": "00", "-3.50": "-03.5"}),
        (["7"], ["2", "007"], {}),
        (["7", "007"], ["7"], {}),
        (["7", "007"], ["07"], {}),
        (["07"], ["7", "007"], {}),
        (["4.100"], ["4.1", "4.10"], {}),
        (["70", "100.0", "1e3", "ab3x"], ["7", "1", "1000", "aB3x"], {}),
        (["12345678901234567891"], ["12345678901234567890"], {}),
    ],
)
def test_labels_match_only_where_nothing_else_could_be_meant(given, known, matches):
    assert match_spellings(given, tuple(known)) == matches


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        (("007", "7", "7.0"), 2),
        (("4120.10", "4120.1", "4120.01"), 2),
        (("4.1", "4.2", "4.10"), 3),
        (("Old Town", "OLD  TOWN", "aB3x", "ab3x"), 3),
    ],
)
def test_within_one_source_zeros_that_may_be_meant_keep_labels_apart(labels, count):
    assert len(set(group_spellings(labels).values())) == count


@pytest.mark.parametrize(("ours", "theirs"), SPELLINGS)
def test_a_graph_and_its_map_join_the_regions(ours, theirs):
    points = [{"id": id, "lon": at / 100, "lat": 50} for at, id in enumerate(theirs)]
    graph = Graph.read([theirs[:2], theirs[1:]], geometry={"lines": points})
    data = Dataset.of(COUNTS, regions=ours)
    model = rnmf.fit(data, graph, rank=1)
    exact = rnmf.fit(data, [ours[:2], ours[1:]], rank=1)
    assert model.history == exact.history
    assert model.metrics["isolated"] == []
    assert model.warnings == tuple(joins(model.warnings)) != ()
    assert [place["id"] for place in model.graph.about["geometry"]["features"]] == list(ours)
    assert model_report(model, graph=graph).html() == model_report(model).html()


@pytest.mark.parametrize(("ours", "theirs"), SPELLINGS)
def test_projections_questions_and_refits_find_the_regions(ours, theirs):
    model = rnmf.fit(Dataset.of(COUNTS, regions=ours), [ours[:2], ours[1:]], rank=1)
    newer = Dataset.of(COUNTS, regions=theirs)
    projection = model.project(newer)
    assert tuple(projection.weights) == ours
    assert projection.unknown["regions"] == ()
    assert len(joins(projection.warnings)) == 1
    assert np.array_equal(model.reconstruct(theirs[0]), model.reconstruct(ours[0]))
    refit = model.refit(newer)
    assert refit.metrics["isolated"] == []
    assert refit.metrics["drift"]["regions"]["added"] == 0


@pytest.mark.parametrize(("ours", "theirs"), SPELLINGS)
def test_totals_membership_and_validation_join_the_members_and_items(ours, theirs):
    def fit(labels):
        return rnmf.fit(
            Dataset.of(COUNTS[0, :, :3], rows=ours, columns=ours),
            method="nmmf",
            rank=1,
            totals=Dataset.of(COUNTS[1, :, :3], rows=ours, columns=labels),
            membership=Dataset.of(np.eye(3), rows=labels, columns=labels),
            validation=Dataset.of(COUNTS[2, :, :3], rows=labels, columns=labels),
        )

    model, exact = fit(theirs), fit(ours)
    assert model.history == exact.history
    assert model.metrics["validation"] == exact.metrics["validation"]
    assert len(joins(model.warnings)) == 3
