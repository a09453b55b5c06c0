"""Keep a database as this release writes it: `python -m tests.stored_databases`.

Run it after adding a revision. Never rewrite the file of a revision that has been released.
"""

import gzip
import tempfile
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import text

from rnmf_service.store.keys import install_first_key
from tests.in_process import emptied, migrated_app

KEY = "the-key-of-the-stored-databases"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with migrated_app(folder) as app, emptied(app) as api:
            api.configure(api_key=SecretStr(KEY))
            install_first_key(api.store)
            ids = api.one_of_each()
            api.client.get(f"/v1/models/{ids['models']}/report").raise_for_status()
            api.job(
                dataset=ids["datasets"], graph=ids["graphs"], init=ids["models"], params={"rank": 2}
            )
            with api.store.read() as session:
                revision = session.scalar(text("SELECT version_num FROM alembic_version"))
                session.execute(text("VACUUM INTO :path"), {"path": str(folder / "copy")})
        packed = gzip.compress((folder / "copy").read_bytes(), mtime=0)
    Path(__file__).with_name(f"{revision}.sqlite.gz").write_bytes(packed)
