"""Making, storing and revoking keys."""

import json
import logging
import stat
import subprocess

import pytest
from pydantic import SecretStr

from rnmf.core.errors import InputError
from rnmf_service.logs import JsonFormatter
from rnmf_service.store import keys


def works(api, key):
    return api.client_with(key).get("/v1/jobs").status_code == 200


def test_a_key_works_from_its_creation_to_its_revocation(each_api):
    key = each_api.command("keys", "create", "--project", "retail", "--read-only").strip()
    before = works(each_api, key)
    listing = each_api.command("keys", "list", "--json")
    (record,) = [each for each in json.loads(listing) if each["project"] == "retail"]

    each_api.command("keys", "revoke", record["id"])

    assert (before, works(each_api, key)) == (True, False)
    assert record["rights"] == "read-only"
    assert record["id"] in each_api.command("keys", "list")
    assert key not in listing


def test_a_key_is_not_in_the_database(api):
    _, key = keys.create_key(api.store, "retail")

    # Closing these files in this process would drop the locks that SQLite holds on them.
    stored = subprocess.check_output(["cat", *api.settings.data_dir.glob("rnmf.sqlite*")])

    assert b"retail" in stored
    assert key.encode() not in stored


def test_a_projects_name_is_plain(api):
    with pytest.raises(InputError, match="letters"):
        keys.create_key(api.store, "retail team\n")


def test_the_first_start_keeps_a_key_that_only_the_owner_can_read(api, tmp_path):
    api.configure(data_dir=tmp_path / "new")

    key = keys.install_first_key(api.store)

    assert works(api, key)
    assert keys.install_first_key(api.store) == api.settings.key_file.read_text().strip() == key
    assert stat.S_IMODE(api.settings.key_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(api.settings.data_dir.stat().st_mode) == 0o700


def test_a_new_key_in_the_environment_replaces_the_old_but_revives_none(api):
    def start_with(key):
        api.configure(api_key=SecretStr(key))
        keys.install_first_key(api.store)

    start_with("old")
    start_with("new")
    rotated = works(api, "old"), works(api, "new")
    keys.revoke_key(api.store, keys.authenticate(api.store, "new").key_id)
    start_with("new")

    assert rotated == (False, True)
    assert not works(api, "new")
    assert api.client.get("/v1/jobs").is_success


def test_a_key_in_the_environment_ends_the_one_that_was_made_for_good(each_api, tmp_path):
    each_api.configure(data_dir=tmp_path)
    made = keys.install_first_key(each_api.store)

    each_api.configure(api_key=SecretStr("chosen"))
    keys.install_first_key(each_api.store)
    replaced = works(each_api, made), works(each_api, "chosen")
    each_api.configure(api_key=None)

    assert replaced == (False, True)
    assert works(each_api, keys.install_first_key(each_api.store))
    assert not works(each_api, made)
    assert each_api.client.get("/v1/jobs").is_success


def test_logs_name_the_request_and_the_job_but_never_a_key(api, caplog):
    caplog.set_level(logging.INFO, "rnmf_service")
    caplog.handler.setFormatter(JsonFormatter())
    api.configure(api_key=SecretStr("chosen-by-the-operator"))
    key = keys.install_first_key(api.store)
    body = {"dataset": api.dataset([[1, 2], [3, 4]])}

    job = api.client_with(key).post("/v1/jobs", json=body, headers={"X-Request-Id": "night-1"})
    api.client_with(key).get(f"/v1/jobs/{key}?key={key}")
    api.client_with(f"{key}-mistyped").get(f"/{key}")
    logging.getLogger("gunicorn").warning("Invalid HTTP Header: 'Authorization Bearer %s'", key)

    queued, answered, *_ = map(json.loads, caplog.text.splitlines())
    assert (queued["request_id"], queued["job_id"]) == ("night-1", job.json()["id"])
    assert (answered["message"], answered["project"]) == ("POST /v1/jobs", keys.FIRST_PROJECT)
    assert key not in caplog.text
