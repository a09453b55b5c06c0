import pytest

import rnmf
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.graphs import load_graph


@pytest.fixture(params=["library", "http"])
def read(request, api):
    """Read files as `datasets` or `graphs`. Over HTTP, give what was then stored."""

    def in_the_library(kind, files, fields):
        if kind == "graphs":
            return rnmf.Graph.read(*files, **fields)
        return rnmf.Dataset.read(files, **fields)

    def over_http(kind, files, fields):
        named = [("file", ("data", file)) for file in files]
        response = api.client.post(f"/v1/{kind}", files=named, data=fields)
        if response.status_code == 422:
            raise rnmf.InputError(response.text)
        assert response.status_code == 201, response.text
        return (load_graph if kind == "graphs" else load_dataset)(api.store, response.json()["id"])

    return in_the_library if request.param == "library" else over_http
