"""The `rnmf` command inside the test's process."""

import json
from typing import NamedTuple

import httpx
import pytest

from rnmf_service import cli
from rnmf_service.store import keys


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(api, monkeypatch, capsys, tmp_path):
    """Run `rnmf` in this process, against a server whose worker runs while a caller waits."""

    def answer(request):
        if "Prefer" in request.headers:
            api.work()
        return httpx.WSGITransport(api.app).handle_request(request)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["rnmf", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Ended(ended.value.code, *capsys.readouterr())

    monkeypatch.setattr("httpx._client.HTTPTransport", lambda **_: httpx.MockTransport(answer))
    monkeypatch.setenv("RNMF_API_KEY", keys.create_key(api.store, keys.FIRST_PROJECT)[1])
    monkeypatch.chdir(tmp_path)
    return run
