"""The commands and environment of docker-compose.yml, run as plain processes on loopback."""

import io
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psycopg
import redis
import yaml

from rnmf.core import machine
from rnmf_service.jobs.sizing import memory_for_workers
from rnmf_service.settings import Settings
from tests.commands import RNMF, Command
from tests.servers import RedisServer, free_port, program, wait_until
from tests.workload import Workload, undisturbed

COMPOSE = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
SECRETS = ("RNMF_API_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD")


def services_with(variables, replacements):
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: variables[match[1]], COMPOSE)
    text = re.sub(
        r"\$\{(\w+):-([^}]*)\}", lambda match: variables.get(*match.groups()) or '""', text
    )
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return yaml.safe_load(text)["services"]


class ComposedRedis(RedisServer):
    def command(self):
        return [
            program("redis-server"),
            *self.options,
            "--bind",
            "127.0.0.1",
            f"--port {self.port}",
        ]

    def answers(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.address) as client:
            return client.ping()


def is_healthy(service):
    name, *arguments = service["healthcheck"]["test"][1:]
    command = [{"rnmf": RNMF, "python": sys.executable}[name], *arguments]
    environment = {**os.environ, **service["environment"]}
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def test_only_the_api_is_published_and_no_secret_has_a_default():
    services = yaml.safe_load(COMPOSE)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert all("healthcheck" in services[name] for name in services.keys() - {"migrate"})
    assert {re.sub(":.*", "", use) for use in re.findall(r"\$\{(\w+:\?)", COMPOSE)} == {*SECRETS}
    assert not {*re.findall(r"\$\{(\w+):?-", COMPOSE)} & {*SECRETS}


def test_every_setting_in_the_env_file_reaches_the_containers_and_the_key_only_the_api():
    names = {f"RNMF_{name.upper()}" for name in Settings.model_fields} - {"RNMF_DATA_DIR"}
    services = services_with({name: f"given-{name}" for name in (*names, *SECRETS)}, {})

    api, worker = services["api"]["environment"], services["worker"]["environment"]
    assert all(api[name] == f"given-{name}" for name in names if not name.endswith("_URL"))
    assert worker == {name: api[name] for name in names - {"RNMF_API_KEY"}}


def test_a_worker_has_limits_and_takes_no_more_than_them(tmp_path, monkeypatch):
    worker = services_with(dict.fromkeys(SECRETS, "x") | {"RNMF_WORKER_CPUS": "1"}, {})["worker"]
    assert worker["deploy"]["resources"]["limits"] == {"cpus": 1, "memory": "4g"}
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    (tmp_path / "memory.max").write_text(f"{2**32}\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)

    assert machine.usable_cores() == 1
    assert memory_for_workers() < 2**32


def test_its_services_share_a_job_between_two_workers(tmp_path, postgres_server, monkeypatch):
    monkeypatch.setenv("RNMF_DATA_DIR", str(tmp_path))
    with psycopg.connect(postgres_server.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE rnmf")
    broker, port = ComposedRedis(), free_port()
    variables = {name: f"x{secrets.token_hex().replace('8000', '')}" for name in SECRETS}
    services = services_with(
        variables | {"RNMF_WORKER_THREADS": "'1'"},
        {
            "8000": port,
            "0.0.0.0": "127.0.0.1",
            "@postgres:5432": f"@127.0.0.1:{postgres_server.port}",
            "@redis:6379": f"@127.0.0.1:{broker.port}",
        },
    )
    api, worker = services["api"], services["worker"]
    broker.options = services["redis"]["command"][1:]
    broker.address = api["environment"]["RNMF_REDIS_URL"]
    log = tmp_path / "log"

    with broker, ExitStack() as scope:

        def start(service):
            return scope.enter_context(Command(service["command"][1:], service["environment"], log))

        assert start(services["migrate"]).process.wait() == 0
        assert not is_healthy(worker)
        running = [start(api), *(start(worker) for _ in range(worker["deploy"]["replicas"]))]
        wait_until(lambda: log.read_text().count("is ready") == 2, seconds=180)
        wait_until(lambda: is_healthy(api))
        assert is_healthy(worker)
        assert log.read_text().count('"threads": 1') == 2

        url, key = f"http://127.0.0.1:{port}", variables["RNMF_API_KEY"]
        workload = scope.enter_context(closing(Workload(url, key, store=None)))
        path = f"/v1/jobs/{workload.submit(workers=2)}"
        job = workload.http.get(path, headers={"Prefer": "wait=50"}).json()
        assert (job["status"], job["workers_used"]) == ("succeeded", 2)
        factors = workload.http.get(f"/v1/models/{job['model']}/factors?format=npz").content
        assert np.array_equal(np.load(io.BytesIO(factors))["basis/3"], undisturbed().basis[3])
        assert [command.terminate() for command in running] == [0, 0, 0]
    assert not any(secret in log.read_text() for secret in variables.values())
