"""Arrays come back exactly, from rows of bounded size, and failed writes leave nothing."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sqlalchemy import func, select, update

from rnmf.core.errors import RnmfError
from rnmf.inputs import Dataset
from rnmf_service.store import cache, chunks
from rnmf_service.store.chunks import Part
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.tables import Chunk, Draft, StoredDataset

AWKWARD = [0, 1, 255, 256, 65_536, 2**24 + 1, 2**32, 0.1, 0.5, 1e-310, 1e300, np.nan]
NOISE = np.random.default_rng(0).random(1_500_000)


def count(store, table):
    with store.read() as session:
        return session.scalar(select(func.count()).select_from(table))


@st.composite
def matrices(draw):
    cells = draw(arrays(float, (3, draw(st.integers(1, 4))), elements=st.sampled_from(AWKWARD)))
    if draw(st.booleans()):
        cells = np.minimum(cells, 1e30).astype(np.float32)
    return sparse.csr_array(cells) if draw(st.booleans()) else cells


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(regions=st.dictionaries(st.text(max_size=3), matrices(), min_size=1, max_size=5))
def test_a_dataset_comes_back_exactly(api, regions):
    data = Dataset.of(regions)

    stored = load_dataset(api.store, api.dataset(data))

    assert (stored.regions, stored.rows, stored.columns) == (data.regions, data.rows, data.columns)
    np.testing.assert_array_equal(stored.tallies, data.tallies)
    for kept, original in zip(stored.matrices, data.matrices, strict=True):
        assert type(kept) is type(original)
        if sparse.issparse(kept):
            kept, original = kept.toarray(), original.toarray()
        np.testing.assert_array_equal(kept, original, strict=True)


def test_a_large_matrix_is_cut_into_bounded_rows(each_api):
    matrix = NOISE.reshape(1000, -1)

    stored = load_dataset(each_api.store, each_api.dataset(matrix))

    np.testing.assert_array_equal(stored.matrices[0], matrix)
    with each_api.store.read() as session:
        longest = session.scalar(select(func.max(func.length(Chunk.content))))
    assert longest < 1.01 * chunks.CHUNK_BYTES < matrix.nbytes
    assert count(each_api.store, Draft) == 0


def test_only_the_blocks_that_are_indexed_are_read(api, monkeypatch):
    counts = np.random.default_rng(0).poisson(3, (5000, 24, 7))
    stored = load_dataset(api.store, api.dataset(counts))
    reads, get = [], chunks.get
    monkeypatch.setattr(chunks, "get", lambda *where: reads.append(where[-1]) or get(*where))

    last = [stored.matrices[region] for region in range(4900, 5000)]
    last[0][:] = -1

    assert len(reads) == 1
    np.testing.assert_array_equal(stored.matrices[4900:], counts[4900:])
    assert stored.columns[0] is stored.columns[-1]


def test_a_large_write_that_fails_at_the_end_leaves_nothing(store):
    def write_and_fail():
        with chunks.write_chunks(store, chunks.encode("owner", [("a", Part({}, {"x": NOISE}))])):
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="disk is full"):
        write_and_fail()

    assert (count(store, Chunk), count(store, Draft)) == (0, 0)


def test_the_drafts_of_a_dead_process_are_swept_once_old(store):
    with store.write() as session:
        for owner in ("dead", "uploading", "finished"):
            chunks.put(session, chunks.encode(owner, [("a", Part({}, {}))]))
        session.add_all([Draft(owner="dead"), Draft(owner="uploading")])
        session.execute(update(Draft).where(Draft.owner == "dead").values(created_at=0))

    chunks.sweep_drafts(store)

    with store.read() as session:
        assert set(session.scalars(select(Chunk.owner))) == {"uploading", "finished"}


def test_deleting_a_dataset_deletes_its_chunks(each_api):
    id = each_api.dataset(np.ones((2, 2)), tags=["a"])

    assert each_api.client.delete(f"/v1/datasets/{id}").status_code == 204
    assert (count(each_api.store, StoredDataset), count(each_api.store, Chunk)) == (0, 0)


def test_a_later_format_is_refused_by_name(api, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(chunks, "FORMAT", chunks.FORMAT + 1)
        id = api.dataset(np.ones((2, 2)))

    with pytest.raises(RnmfError, match="later release"):
        load_dataset(api.store, id)


def test_the_cache_drops_the_least_recently_used():
    half = cache.CACHE_BYTES // 2
    for part in "abac":
        cache.get_or_load("test", part, lambda: ("first", half))

    found = [cache.get_or_load("test", part, lambda: ("again", 0)) for part in "acb"]
    cache.forget("test")

    assert found == ["first", "first", "again"]
