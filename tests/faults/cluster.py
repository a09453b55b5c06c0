"""PostgreSQL, Redis, an API and some workers, any of which may be killed."""

import secrets
from contextlib import ExitStack, closing
from functools import cached_property

from sqlalchemy import text

from rnmf_service.settings import Settings
from rnmf_service.store.database import Store
from rnmf_service.store.keys import create_key
from rnmf_service.store.presence import live_workers
from tests.commands import Command, await_ready
from tests.servers import PostgresServer, RedisServer, free_port, wait_until
from tests.workload import Workload

# The first trigger records every change of a job's status. The second fails writes on demand; it
# counts them with a sequence, which a rollback does not undo.
INSTRUMENTS = """
CREATE TABLE status_changes (job text, status text);
CREATE FUNCTION record_status() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO status_changes VALUES (NEW.id, NEW.status); RETURN NULL;
END $$;
CREATE TRIGGER record_status AFTER UPDATE OF status ON jobs
    FOR EACH ROW EXECUTE FUNCTION record_status();

CREATE SEQUENCE writes_to_fail INCREMENT -1 MINVALUE -1000000000 MAXVALUE 100 START 0;
CREATE FUNCTION fail_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF nextval('writes_to_fail') > 0 THEN RAISE 'a write was made to fail'; END IF; RETURN NULL;
END $$;
CREATE TRIGGER fail_write AFTER INSERT ON chunks FOR EACH STATEMENT EXECUTE FUNCTION fail_write();
"""


class Cluster:
    """A context manager. `settings` are those of every process, by their Python names."""

    def __init__(self, folder, workers, disk_megabytes=None, **settings):
        self.log = folder / "cluster.log"
        self.size = workers
        self._disk_megabytes = disk_megabytes
        self._settings = {"data_dir": folder, "api_key": secrets.token_hex(), **settings}
        self._scope = ExitStack()

    def __enter__(self):
        with ExitStack() as self._scope:
            self._start()
            self._scope = self._scope.pop_all()
        return self

    def __exit__(self, *_):
        self._scope.close()

    def _start(self):
        self.postgres = self._scope.enter_context(PostgresServer(self._disk_megabytes))
        self.redis = self._scope.enter_context(RedisServer())
        self._settings |= {"database_url": self.postgres.url(), "redis_url": self.redis.url}
        self.settings = Settings(**self._settings)
        self.store = self._scope.enter_context(closing(Store(self.settings)))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.hosts = [self.start_worker() for _ in range(self.size)]
        self.start_api()
        self.sql(INSTRUMENTS)
        workload = Workload(self.url, self._settings["api_key"], self.store)
        self.workload = self._scope.enter_context(closing(workload))
        self.await_workers()

    @cached_property
    def neighbour(self):
        """The workload of a second project."""
        workload = Workload(self.url, create_key(self.store, "neighbour")[1], self.store)
        return self._scope.enter_context(closing(workload))

    def run(self, *arguments, **settings):
        values = {**self._settings, **settings}
        environment = {f"RNMF_{name.upper()}": value for name, value in values.items()}
        return self._scope.enter_context(Command(arguments, environment, self.log))

    def start_api(self):
        self.api = self.run("serve", "--port", self.port, "--workers", 0)
        await_ready(self.url)

    def start_worker(self):
        return self.run("worker", "--threads", 1)

    def host_of(self, pid):
        """Give the `rnmf worker` command that runs a worker process."""
        return next(host for host in self.hosts if pid in host.members())

    def replace(self, host):
        self.hosts[self.hosts.index(host)] = self.start_worker()

    def workers(self):
        with self.store.read() as session:
            return live_workers(session)

    def crew_of(self, job_id):
        """The process ids of a running job's crew, the leader's first."""
        crew = [live.worker for live in self.workers() if live.job == job_id]
        return [worker.pid for worker in sorted(crew, key=lambda worker: worker.member)]

    def await_workers(self):
        """Wait until every host has a warm worker."""

        def all_are_warm():
            pids = {pid for host in self.hosts for pid in host.members()}
            ready = [line for line in self.log.read_text().splitlines() if "is ready" in line]
            warm = [
                live
                for live in self.workers()
                if live.worker.pid in pids and any(live.worker.id in line for line in ready)
            ]
            return len(warm) == len(self.hosts)

        wait_until(all_are_warm, seconds=180, interval=0.1)

    def sql(self, statement):
        with self.store.write() as session:
            result = session.connection().execute(text(statement))
            return result.all() if result.returns_rows else None

    def broken_promises(self):
        """What must never be found once every job has ended."""
        checks = {
            "ended more than once, or went on after its end": """
                SELECT job FROM status_changes JOIN jobs ON jobs.id = job
                WHERE status_changes.status NOT IN ('queued', 'running') GROUP BY job
                HAVING count(*) > 1 OR min(status_changes.status) <> min(jobs.status)""",
            "has not ended": "SELECT id FROM jobs WHERE status IN ('queued', 'running')",
            "has the wrong number of models": """
                SELECT id FROM jobs WHERE study IS NULL AND CAST(status = 'succeeded' AS int)
                <> (SELECT count(*) FROM models WHERE job = jobs.id)""",
            "left a checkpoint": "SELECT job FROM checkpoints",
            "left chunks": """
                SELECT owner FROM chunks EXCEPT SELECT id FROM datasets
                EXCEPT SELECT id FROM graphs EXCEPT SELECT id FROM models""",
        }
        return [f"{id} {fault}" for fault, query in checks.items() for (id,) in self.sql(query)]
