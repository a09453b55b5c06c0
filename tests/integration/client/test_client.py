from datetime import date, datetime

import geopandas
import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from scipy import sparse

import rnmf
from rnmf.client import errors
from rnmf.simulation import simulate_till
from rnmf_service.settings import Settings
from rnmf_service.store import keys
from tests.counts import FIELDS, simulate_lines
from tests.in_process import SAMPLE_COUNTS
from tests.unit.shop import tills

EDGES = [(0, 1), (1, 2, 2.5)]
FOLDING = {"region": "zone", "time": "at", "slot": "6h"}
TRIPS = [
    {"zone": zone, "at": datetime(2024, 3, day, hour)}
    for zone in ("007", "b")
    for day in range(1, 9)
    for hour in range(0, 24, 1 + day % 3)
]


class Network(httpx.WSGITransport):
    """Reaches the app, loses the next `lost` answers, and runs jobs while a caller waits."""

    def __init__(self, api):
        super().__init__(api.app)
        self.work, self.lost, self.requests = api.work, 0, []

    def handle_request(self, request):
        self.requests.append(request)
        if "Prefer" in request.headers:
            self.work()
        response = super().handle_request(request)
        if self.lost:
            self.lost -= 1
            response.read()
            raise httpx.ReadError("the answer was lost")
        return response


@pytest.fixture
def network(api):
    return Network(api)


@pytest.fixture
def client(api, network):
    _, key = keys.create_key(api.store, keys.FIRST_PROJECT)
    with rnmf.Client("http://rnmf.test", key, transport=network, retries=2) as client:
        yield client


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("rnmf.client.connection.sleep", taken.append)
    return taken


def fitted(client, *inputs, **settings):
    return client.jobs.wait(client.jobs.submit(*inputs, **{"rank": 2, **settings})).model


def test_a_remote_fit_is_the_model_of_a_local_one(client):
    counts = SAMPLE_COUNTS.copy()
    counts[1, 2, 3] = np.nan
    settings = {"rank": np.int64(2), "alpha": 3, "holdout": {"share": 0.1}}
    remote, local = client.fit(counts, EDGES, **settings), rnmf.fit(counts, EDGES, **settings)
    assert type(remote) is rnmf.Model
    assert (remote.params, remote.history) == (local.params, local.history)
    for region in local.regions:
        np.testing.assert_array_equal(remote.basis[region], local.basis[region])
        np.testing.assert_array_equal(remote.fill(region), local.fill(region))


def test_a_till_export_brings_its_totals_and_what_was_bought(client):
    lines = simulate_till(members=12, shoppers=60)
    fields = {"row": "member", "column": "item", "group": "group"}
    remote = client.fit(client.datasets.upload(lines, **fields), method="mixed", rank=3, name="a")
    data, totals, membership = rnmf.Dataset.read_till(lines, **fields)
    local = rnmf.fit(data, method="mixed", rank=3, totals=totals, membership=membership)
    group = local.factors["groups"].labels[0]
    assert remote.recommend(group=group).equals(local.recommend(group=group))

    stored = client.models.latest("a")
    offers = [(one.member, one.item) for one in client.models.recommend(stored, top=2)]
    assert offers == local.recommend(top=2).select("member", "item").rows()
    assert next(client.models.recommend(stored, group=group)).group == group
    assert list(client.models.recommend(stored, [])) == []


def test_a_server_gives_the_librarys_segments_and_offers(client):
    till = tills.lines().with_columns(
        member=pl.when(pl.col("group") != tills.PENSIONERS).then("member")
    )
    local = tills.fit_till(till, holdout={"share": 0.1})
    uploaded = client.datasets.upload(till, **tills.FIELDS)
    remote = client.fit(uploaded, method="mixed", holdout={"share": 0.1}, name="shop")
    stored = client.models.latest("shop")

    assert remote.metrics["holdout"]["offers"] == local.metrics["holdout"]["offers"]
    assert client.models.segments(stored) == local.segments()
    members = [(one.member, one.name) for one in client.models.segment_members(stored)]
    assert members == local.segment_members().select("member", "name").rows()
    for query in ({}, {"include_bought": True}, {"group": tills.PENSIONERS}):
        offers = [(one.item, one.reason) for one in client.models.recommend(stored, **query)]
        assert offers == local.recommend(**query).select("item", "reason").rows()

    basket = [{"member": "new", "item": local.segments()[0].signature[0].item}]
    answer = client.models.project(stored, basket, group=tills.PENSIONERS, recommend=3)
    wanted = local.project(basket, group=tills.PENSIONERS).recommend(3)
    assert [one.expected for one in answer.recommendations] == pytest.approx(wanted["expected"])


def test_paths_frames_and_lines_give_the_same_dataset(client, tmp_path):
    frame = pl.DataFrame(TRIPS)
    frame.write_csv(tmp_path / "trips.csv")
    early = pl.col("at").dt.day() < 4
    parts = [frame.filter(early), frame.filter(~early).lazy()]
    expected = rnmf.Dataset.read(frame, **FOLDING).to_frame()
    for source in (
        tmp_path / "trips.csv",
        frame,
        parts,
        pd.DataFrame(TRIPS).set_index("at"),
        TRIPS,
    ):
        stored = client.datasets.upload(source, **FOLDING)
        assert client.datasets.load(stored).to_frame().equals(expected)


def test_upload_fields_lookups_and_previews(client, tmp_path):
    first = client.datasets.upload(TRIPS, **FOLDING, end=date(2024, 3, 4), tags=["a", "b"])
    names = pl.DataFrame({"zone": ["007", "b"], "all": "city"})
    rolled = client.datasets.preview(TRIPS, **FOLDING, region_lookup=names, region_rollup="all")
    longer = client.datasets.upload(TRIPS, extend=first, start=date(2024, 3, 5))
    assert (first.shape.columns, first.tags, rolled.shape.regions) == (4, ["a", "b"], 1)
    assert (longer.extends, longer.total) == (first.id, len(TRIPS))
    assert list(client.datasets.list()) == [longer, first]
    path = client.datasets.download(longer, tmp_path / "cells.csv")
    assert pl.read_csv(path)["value"].sum() == len(TRIPS)


def test_sparse_data_stays_sparse_and_keeps_what_absent_means(client):
    cells = sparse.coo_array(([1.0, 2.0], ([0, 4999], [3, 7])), shape=(5000, 5000))
    back = client.datasets.load(client.datasets.upload(rnmf.Dataset.of(cells, absent="missing")))
    assert (back.absent, back.matrices[0].nnz, back.matrices[0][4999, 7]) == ("missing", 2, 2)


def test_a_graph_keeps_its_weights_lone_nodes_and_map(client):
    points = pl.DataFrame({"id": ["0", "1", "2", "x"], "lon": [1.0, 2, 3, 4], "lat": 5.0})
    graph = rnmf.Graph.read(EDGES, geometry=points, id_property="id")
    stored = client.graphs.upload(graph)
    back = client.graphs.load(stored)
    assert (stored.isolated, back.weights.tolist()) == (["x"], [1, 2.5])
    assert back.about["geometry"] == graph.about["geometry"]
    assert client.graphs.preview(zip("ab", "bc", strict=True)).edge_count == 2


def test_the_servers_answers_are_the_librarys(client, tmp_path):
    dataset = client.datasets.upload(TRIPS, **FOLDING)
    id = fitted(client, dataset, client.graphs.upload([("007", "b")]))
    first = client.models.get(id).component_names[0]
    assert client.models.rename(id, {1: "Night"}) == [first, "Night"]
    model = client.models.load(id)
    assert client.models.region_types(id, 2) == model.region_types(2)
    cell = [("007", "06:00", "2024-03-02")]
    assert client.models.components(id, 2) == model.components(2)
    assert [step.objective for step in client.models.history(id)] == model.history
    for answer, arguments in {
        "expected": [cell],
        "unusual_days": [3],
        "unusual_region_days": [3],
        "similar_regions": ["b"],
    }.items():
        lines = getattr(client.models, answer)(id, *arguments)
        assert list(map(dict, lines)) == getattr(model, answer)(*arguments).to_dicts()

    bare = {"b": [1, np.nan, 3, 4]}
    for sent, same in ((TRIPS,) * 2, (pl.DataFrame(TRIPS), TRIPS), (dataset, TRIPS), (bare,) * 2):
        assert client.models.project(id, sent) == model.project(same).document()
    assert client.models.project(id, model.data) == model.project(TRIPS).document()

    assert rnmf.Model.load(client.models.download(id, tmp_path / "a.rnmf")).names == model.names
    with np.load(client.models.download(id, tmp_path / "b.npz", region="b")) as factors:
        np.testing.assert_array_equal(factors["basis/b"], model.basis["b"])
    cells = client.models.download_cells(id, tmp_path / "cells.parquet")
    assert pl.read_parquet(cells)["observed"].sum() == len(TRIPS)
    again = client.jobs.wait(client.models.refit(id, dataset, alpha=1))
    assert client.models.get(again.model).component_names == [first, "Night"]


def test_a_remote_study_is_the_study_of_a_local_one(client):
    request = {"params": {"rank": [1, 2]}, "splits": 2, "resamples": 0}
    remote, local = (run(SAMPLE_COUNTS, EDGES, **request) for run in (client.study, rnmf.study))
    assert [row.scores for row in remote.table] == [row.scores for row in local.table]
    assert remote.model.history == local.model.history


def test_lists_are_fetched_a_page_at_a_time(client, network):
    ids = [client.graphs.upload(EDGES, tags=["odd"] * (at % 2)).id for at in range(5)]
    network.requests.clear()
    listed = client.graphs.list(page_size=2)
    assert (next(listed).id, len(network.requests)) == (ids[4], 1)
    assert [graph.id for graph in listed] == ids[3::-1]
    assert [graph.id for graph in client.graphs.list(tags=["odd"])] == [ids[3], ids[1]]


def test_a_lost_answer_makes_nothing_twice(client, network, pauses):
    network.lost = 2
    dataset = client.datasets.upload(pl.DataFrame(TRIPS), **FOLDING)
    network.lost = 1
    job = client.jobs.submit(dataset, rank=1)
    assert (list(client.datasets.list()), list(client.jobs.list())) == ([dataset], [job])
    assert pauses[1] > pauses[0]
    client.jobs.cancel(job)
    network.lost = 1
    client.jobs.delete(job)
    network.lost = 3
    with pytest.raises(errors.UnavailableError, match=r"rnmf\.test"):
        client.jobs.get(job)


def test_a_callers_own_key_outlasts_the_client(client):
    for _ in range(2):
        client.fit(SAMPLE_COUNTS, EDGES, rank=1, idempotency_key="night-1")
    assert [len(list(each.list())) for each in (client.datasets, client.jobs)] == [1, 1]


def test_a_full_queue_is_waited_for_as_long_as_the_server_says(api, client, pauses):
    api.configure(max_queued_jobs=1)
    dataset = client.datasets.upload(SAMPLE_COUNTS)
    client.jobs.submit(dataset)
    with pytest.raises(errors.QueueFullError):
        client.jobs.submit(dataset)
    assert len(pauses) == 2
    assert min(pauses) >= 5


def test_errors_have_types_and_name_their_fields(api, client, network, tmp_path):
    dataset = client.datasets.upload(SAMPLE_COUNTS)
    with pytest.raises(rnmf.InputError) as refused:
        client.jobs.estimate(dataset, rank=0)
    assert (list(refused.value.fields), refused.value.status) == (["params.rank"], 422)
    with pytest.raises(rnmf.InputError, match="no file"):
        client.datasets.upload(tmp_path / "absent.csv")
    (kept := tmp_path / "factors.csv").write_text("earlier")
    with pytest.raises(errors.NotFoundError):
        client.models.download("model_0?x", kept)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]

    job = client.jobs.submit(dataset)
    with pytest.raises(errors.ConflictError):
        client.datasets.delete(dataset)
    with pytest.raises(errors.WaitTimeoutError):
        client.jobs.wait(job, timeout=0)
    client.jobs.cancel(job)
    with pytest.raises(errors.CancelledError) as cancelled:
        client.jobs.wait(job)
    assert cancelled.value.run.id == job.id
    api.configure(max_upload_bytes=100)
    with pytest.raises(rnmf.LimitError):
        client.datasets.upload(SAMPLE_COUNTS)
    with pytest.raises(errors.AccessError):
        rnmf.Client(client.url, "wrong", transport=network).workers()


def test_a_failed_job_raises_its_reason(client, monkeypatch):
    def refuse(*_, **__):
        raise rnmf.InputError("no good")

    monkeypatch.setattr("rnmf.fitting.solve.search", refuse)
    with pytest.raises(errors.FailedError, match="no good"):
        client.fit(SAMPLE_COUNTS)


def test_an_interrupted_fit_cancels_its_job(client, network):
    def interrupt():
        raise KeyboardInterrupt

    network.work = interrupt
    with pytest.raises(KeyboardInterrupt):
        client.fit(SAMPLE_COUNTS)
    assert [job.status for job in client.jobs.list()] == ["cancelled"]


def test_the_stored_key_goes_to_this_host_only(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Settings().folder()
    Settings().key_file.write_text("stored\n")
    sent = []

    def answer(request):
        sent.append((request.url.host, request.headers["Authorization"]))
        return httpx.Response(307, headers={"Location": "http://other.test/"})

    def ask(url=None):
        client = rnmf.Client(url, transport=httpx.MockTransport(answer))
        with pytest.raises(errors.ApiError, match="307"):
            client.workers()

    ask()
    for url in ("http://other.test", "http://127.0.0.1.other.test", "http://localhost@other.test"):
        with pytest.raises(errors.AccessError, match="RNMF_API_KEY"):
            ask(url)
    monkeypatch.setenv("RNMF_URL", "https://other.test")
    monkeypatch.setenv("RNMF_API_KEY", "given")
    ask()
    assert sent == [("127.0.0.1", "Bearer stored"), ("other.test", "Bearer given")]


def test_a_refused_fit_or_study_leaves_no_upload_behind(client):
    kept = client.graphs.upload(EDGES)
    with pytest.raises(rnmf.InputError, match="rank"):
        client.fit(SAMPLE_COUNTS, EDGES, rank=0, idempotency_key="night")
    with pytest.raises(rnmf.InputError, match="splits"):
        client.study(SAMPLE_COUNTS, kept, splits=0)
    assert (list(client.datasets.list()), list(client.graphs.list())) == ([], [kept])
    assert client.fit(SAMPLE_COUNTS, EDGES, rank=1, idempotency_key="night").rank == 1


def test_a_fetched_model_stands_for_its_id(client):
    model = client.fit(SAMPLE_COUNTS, EDGES, rank=2)
    later = client.fit(SAMPLE_COUNTS, EDGES, init=model)
    assert client.models.get(later).init == model.id
    frame = model.cells().head(2)
    assert [dict(cell) for cell in client.models.expected(model, frame)] == [
        pytest.approx(line) for line in frame.to_dicts()
    ]
    for local in (model.refit(SAMPLE_COUNTS), (model.basis, model.weights)):
        with pytest.raises(rnmf.InputError, match="store"):
            client.fit(SAMPLE_COUNTS, EDGES, init=local)


def test_offers_are_for_the_members_asked_however_few_or_many(client, network, tmp_path):
    lines = simulate_till(members=12, shoppers=60)
    till = client.datasets.upload(lines, row="member", column="item", group="group")
    model = client.fit(till.id, method="mixed", rank=2)
    for members in (np.array([]), set(), pl.Series(model.rows[:2]), model.rows * 60):
        offers = [(one.member, one.item) for one in client.models.recommend(model, members, 1)]
        assert offers == model.recommend(members, 1).select("member", "item").rows()
    assert max(len(request.url.raw_path) for request in network.requests) < 4000
    with pytest.raises(rnmf.InputError, match="a few members"):
        client.models.download_recommendations(model, tmp_path / "offers.csv", member=[])


def test_gaps_forecasts_and_alerts_come_as_lines_and_as_files(client, tmp_path):
    lines, new = simulate_lines()
    id = fitted(client, client.datasets.upload(lines, **FIELDS))
    local = client.models.load(id)

    np.testing.assert_array_equal(client.models.fill(id, "a"), local.fill("a"))
    (cell,) = client.models.expected(id, [("a", "08:00", "2024-01-21")], level=0.5)
    assert cell.low < cell.expected < cell.high
    assert [dict(line) for line in client.models.alerts(id, new)] == local.alerts(new).to_dicts()
    assert len(client.models.forecast(id, 3, new, page_size=10)) == 3 * 3 * 6
    file = client.models.download_forecast(id, tmp_path / "a.parquet", new, days=2, level=0.5)
    assert pl.read_parquet(file).equals(local.forecast(2, new, 0.5))
    file = client.models.download_alerts(id, tmp_path / "a.csv", rate=0.1)
    assert len(pl.read_csv(file)) == len(local.alerts(rate=0.1))
    with pytest.raises(rnmf.InputError, match=r"\.csv or \.parquet"):
        client.models.download_alerts(id, tmp_path / "a.xlsx")


def test_a_geodataframe_keeps_its_coordinate_system(client):
    """In degrees, the gaps of 2 would be far wider than the tolerance."""
    wests = np.array([0, 12, 50])
    boxes, zones = shapely.box(wests, 0, wests + 10, 10), {"zone": list("ABC")}
    graph = client.graphs.upload(geopandas.GeoDataFrame(zones, geometry=boxes, crs="EPSG:3857"))
    assert client.graphs.load(graph).isolated == ("C",)
