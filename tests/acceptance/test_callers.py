"""Programs that only call a server: with the light distribution, or with a generated client."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
GENERATOR = "openapi-python-client==0.29.1"

LIGHT_SCRIPT = """
import importlib.util, json, rnmf
from rnmf.samples import AUCKLAND

with rnmf.Client() as client:
    fields = {"region": "sensor", "time": "time", "value": "count", "slot": "1h"}
    counts = client.datasets.upload(AUCKLAND / "counts.parquet", end="2022-01-31", **fields)
    streets = client.graphs.upload(AUCKLAND / "edges.csv", geometry=AUCKLAND / "sensors.csv")
    model = client.fit(counts, streets, rank=2)
model.save("model.rnmf")
try:
    rnmf.fit([[1.0]])
except ModuleNotFoundError as error:
    refusal = str(error)
heavy = ["numba", "celery", "flask", "sqlalchemy", "jinja2", "rnmf_service"]
installed = list(filter(importlib.util.find_spec, heavy))
print(json.dumps([rnmf.__file__, len(model.components()), installed, refusal]))
"""

GENERATED_SCRIPT = """
import os
from generated import AuthenticatedClient
from generated.api.datasets import post_datasets_create
from generated.api.jobs import post_jobs_create
from generated.api.models import get_models_get
from generated.models import DatasetJson, JobRequest

client = AuthenticatedClient(os.environ["RNMF_URL"], os.environ["RNMF_API_KEY"])
cells = DatasetJson.from_dict({"matrices": [[[1, 2], [2, 4]]]})
dataset = post_datasets_create.sync(client=client, body=cells)
request = JobRequest.from_dict({"dataset": dataset.id, "method": "nmf", "params": {"rank": 1}})
job = post_jobs_create.sync(client=client, body=request, prefer="wait=120")
print(job.status, get_models_get.sync(job.model, client=client).shape.rows)
"""


@pytest.fixture
def run(stack, tmp_path):
    def run(*command):
        environment = os.environ | {"RNMF_URL": stack.url, "RNMF_API_KEY": stack.key}
        environment.pop("PYTHONPATH", None)
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


def test_the_light_wheel_alone_runs_a_job(run, tmp_path):
    run(*UV, "build", "--wheel", ROOT / "client", "--out-dir", "dist")
    run(*UV, "venv", "--python", sys.executable, "light")
    python = tmp_path / "light/bin/python"
    run(*UV, "pip", "install", "--python", python, *(tmp_path / "dist").glob("*.whl"))
    home, components, heavy, refusal = json.loads(run(python, "-c", LIGHT_SCRIPT))
    assert Path(home).is_relative_to(tmp_path)
    assert (components, heavy) == (2, [])
    assert "install rnmf itself" in refusal


def test_both_distributions_ask_for_the_same_versions():
    whole, light = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT, ROOT / "client")
    )
    assert light < whole


def test_a_generated_client_has_every_schema_and_runs_a_job(run, stack, tmp_path):
    (tmp_path / "openapi.json").write_bytes(httpx.get(f"{stack.url}/openapi.json").content)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = "--path openapi.json --config config.json --meta none --output-path generated"
    run(*UV, "tool", "run", GENERATOR, "generate", "--fail-on-warning", *options.split())
    printed = run(*UV, "tool", "run", "--from", GENERATOR, "python", "-c", GENERATED_SCRIPT)
    assert printed.split() == ["succeeded", "2"]
