"""The migrations make the tables that the code expects, and keep what earlier ones stored."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, create_engine, text

import rnmf
from rnmf.core.errors import RnmfError
from rnmf_service.settings import Settings
from rnmf_service.store import keys
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.migration import alembic_config, all_tables, migrate
from tests.in_process import SAMPLE_COUNTS, Api, migrated_app
from tests.stored_databases.__main__ import KEY

STORED = Path(__file__).parents[2] / "stored_databases"
REVISIONS = [
    each.revision for each in ScriptDirectory(str(files("rnmf_migrations"))).walk_revisions()
]


def differences(store):
    with store.read() as session:
        return compare_metadata(MigrationContext.configure(session.connection()), all_tables())


def restore(revision, settings):
    """Fill an empty database, at that revision, with the rows of the stored one."""
    path = settings.data_dir / "stored.sqlite"
    path.write_bytes(gzip.decompress((STORED / f"{revision}.sqlite.gz").read_bytes()))
    if settings.database.get_backend_name() == "sqlite":
        path.rename(settings.database.database)
        return
    engine, tables = create_engine(f"sqlite:///{path}"), MetaData()
    with engine.connect() as source, closing(Store(settings)) as store, store.write() as session:
        command.upgrade(alembic_config(session.connection()), revision)
        tables.reflect(source, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            for row in source.execute(table.select()).mappings():
                given = {name: value for name, value in row.items() if value is not None}
                session.execute(table.insert().values(given))
    engine.dispose()


def test_the_migrations_match_the_tables(store):
    assert differences(store) == []


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_database_of_each_revision_opens(revision, database_url, tmp_path, monkeypatch):
    # A later release opens it, and so prepares afresh the answers that it holds in an older form.
    monkeypatch.setattr(rnmf, "__version__", f"{rnmf.__version__}.post1")
    restore(revision, Settings(data_dir=tmp_path, database_url=database_url))

    with migrated_app(tmp_path, database_url) as app, ExitStack() as scope:
        api = Api(app, scope)
        client = api.client_with(KEY)

        def items(collection):
            return client.get(f"/v1/{collection}").json()["items"]

        api.work()  # The job that was left waiting starts from the stored model.
        factors = client.get(f"/v1/models/{items('models')[-1]['id']}/factors").json()
        cells = load_dataset(api.store, items("datasets")[0]["id"]).matrices[:]

        assert differences(api.store) == []
        for model in items("models"):
            assert "</html>" in client.get(f"/v1/models/{model['id']}/report").text
        assert [job["status"] for job in items("jobs")] == ["succeeded"] * 2
        assert items("studies")[0]["result"]["table"]
        assert items("graphs")[0]["edge_count"] == 2
        np.testing.assert_array_equal(cells, SAMPLE_COUNTS)
        fitted = np.array(factors["basis"]["2"]) @ factors["weights"]["2"]
        np.testing.assert_allclose(fitted, SAMPLE_COUNTS[2], atol=2, rtol=0.05)


def test_services_that_start_at_once_migrate_once_and_share_a_key(database_url, tmp_path):
    settings, together = (
        Settings(data_dir=tmp_path, database_url=database_url),
        threading.Barrier(4),
    )

    def start(_):
        with closing(Store(settings)) as store:
            together.wait()
            migrate(store)
            return keys.install_first_key(store)

    with ThreadPoolExecutor(together.parties) as pool:
        (key,) = set(pool.map(start, range(together.parties)))

    with closing(Store(settings)) as store:
        assert differences(store) == []
        assert len(keys.list_keys(store)) == 1
        assert keys.authenticate(store, key).project == keys.FIRST_PROJECT


def test_a_database_from_a_later_release_is_refused(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        migrate(store)
        with store.write() as session:
            session.execute(text("UPDATE alembic_version SET version_num = '9999'"))

        with pytest.raises(RnmfError, match="later release"):
            migrate(store)


def test_a_file_of_the_first_release_shrinks_when_something_is_deleted(tmp_path):
    path = tmp_path / "rnmf.sqlite"
    restore("0001", Settings(data_dir=tmp_path))
    with migrated_app(tmp_path) as app, ExitStack() as scope:
        api = Api(app, scope)
        dataset = api.dataset(np.random.default_rng(0).random((8, 512, 256)))
        large = path.stat().st_size
        assert api.client.delete(f"/v1/datasets/{dataset}").status_code == 204
        assert path.stat().st_size < large / 4
