"""The service's settings, read from `RNMF_*` environment variables."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url

from rnmf.reading.limits import MAX_FILE_BYTES, MAX_JSON_BYTES
from rnmf_service.redis_options import connection_options


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RNMF_",
        hide_input_in_errors=True,
        env_ignore_empty=True,
        frozen=True,
        use_attribute_docstrings=True,
    )

    data_dir: Path = Field(default_factory=lambda: Path.home() / ".rnmf")
    """Holds the embedded database and queue, the first key and uploads on their way in."""
    database_url: str | None = Field(None, repr=False)
    """PostgreSQL or SQLite. Default: SQLite in the data folder."""
    redis_url: str | None = Field(None, repr=False)
    """Set it to run as a cluster."""
    crew_redis_urls: str | None = Field(None, repr=False)
    """Servers that share crews' messages, separated by spaces. Default: the one above."""
    api_key: SecretStr | None = None
    """The first project's key. Default: one made at the first start, kept in the data folder."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    max_upload_bytes: int = Field(MAX_FILE_BYTES, gt=0)
    """The largest request that carries files."""
    max_json_bytes: int = Field(MAX_JSON_BYTES, gt=0)
    """The largest JSON request."""
    upload_memory_bytes: int | None = Field(None, gt=0)
    """The memory that reading one upload may take. Default: 2/3 of the container's or host's."""
    max_read_seconds: float = Field(1800, gt=0)
    """The longest that reading one upload may take."""
    max_queued_jobs: int = Field(1000, gt=0)
    """The most jobs that one project may have waiting."""
    max_wait_seconds: int = Field(300, ge=0)
    """The longest `Prefer: wait` that is honoured."""
    max_waiting_callers: int = Field(500, ge=0)
    """Past this many, `Prefer: wait` is answered at once."""
    worker_memory_bytes: int | None = Field(None, gt=0)
    """The memory that one worker may use. Default: most of its container's or host's."""
    worker_threads: int | None = Field(None, gt=0)
    """The threads of one worker. Default: one for each core that it may use."""
    max_run_seconds: float = Field(24 * 3600, gt=0)
    """A job fails once it has run this long, over all its attempts."""
    max_failures: int = Field(5, gt=0)
    """A job fails once this many attempts have lost a worker or met a fault."""
    lease_seconds: float = Field(8, ge=1)
    """How long a worker may be silent before its job goes to another."""
    checkpoint_seconds: float = Field(10, gt=0)
    """The least time between checkpoints."""
    slice_seconds: float = Field(1, gt=0)
    """The least that a job runs before it steps aside for one that has run less."""

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str | None) -> str | None:
        if url and not re.match(r"postgres(ql(\+psycopg)?)?://|sqlite:///(?!:memory:).", url):
            raise ValueError("give postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")
        return url

    @field_validator("redis_url")
    @classmethod
    def _known_broker(cls, url: str | None) -> str | None:
        if url:
            connection_options(url)
        return url

    @field_validator("crew_redis_urls")
    @classmethod
    def _known_servers(cls, urls: str | None) -> str | None:
        if re.search(r"[,;]\s*rediss?://", urls or ""):
            raise ValueError("separate the URLs with spaces alone")
        for url in (urls or "").split():
            connection_options(url)
        return urls

    @field_validator("api_key")
    @classmethod
    def _sendable(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"[!-~]+", key.get_secret_value().strip()):
            raise ValueError("a key travels in a header, so give ASCII characters and no spaces")
        return key

    @property
    def database(self) -> URL:
        """The database's address, with its driver."""
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.data_dir / "rnmf.sqlite"))
        url = make_url(self.database_url)
        if url.drivername in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        return url

    @property
    def key_file(self) -> Path:
        return self.data_dir / "api-key"

    def folder(self, *names: str) -> Path:
        """Make the data folder, for its owner only, and give it or a folder inside it."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.data_dir.joinpath(*names)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder
