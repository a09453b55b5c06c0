"""Write the next revision from changes to the tables: `python -m rnmf_migrations "Message"`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from alembic import command

from rnmf_service.settings import Settings
from rnmf_service.store.database import Store
from rnmf_service.store.migration import alembic_config, migrate

VERSIONS = Path(__file__).parent / "versions"


def write_revision(message: str) -> None:
    number = f"{len(list(VERSIONS.glob('0*.py'))) + 1:04d}"
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Settings(data_dir=Path(folder), database_url=None))
        migrate(store)
        with store.write() as session:
            config = alembic_config(session.connection())
            config.attributes["batch"] = number != "0001"  # SQLite alters a table by copying it.
            command.revision(config, message, autogenerate=True, rev_id=number)
        store.close()
    (path,) = VERSIONS.glob(f"{number}_*.py")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "# ###" not in line))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    write_revision(sys.argv[1])
