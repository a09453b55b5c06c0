"""Whatever routes the pages have, none is open to a visitor, a stranger or a forged form."""

from itertools import product

import pytest

from rnmf_service.web.downloads import DOWNLOADS
from rnmf_service.web.sessions import OPEN
from tests.integration.web.test_setup import CLEAR
from tests.pages import Person


@pytest.fixture
def ids(api):
    setup = Person(api).choose({"confidential.csv": CLEAR}).address.rpartition("/")[2]
    return api.one_of_each() | {"setups": setup}


def every_request(api, ids):
    """Give the method and address of each route, for each kind of thing that it takes."""
    addresses = api.app.url_map.bind("rnmf.test")
    for rule in api.app.url_map.iter_rules():
        if not rule.endpoint.startswith("web.") or rule.endpoint in OPEN:
            continue
        head = rule.rule.split("/")[2]
        kinds = [kind for kind in ids if kind in head] or [None]
        for method, kind in product(rule.methods & {"GET", "POST"}, kinds):
            for what in DOWNLOADS[kind] if "what" in rule.arguments else [None]:
                known = {"collection": kind, "id": ids.get(kind), "what": what}
                known |= {"among": "regions", "at": 0}
                values = {name: known[name] for name in rule.arguments}
                yield method, addresses.build(rule.endpoint, values, method)


def test_every_route_is_guarded(api, ids):
    owner, reader, stranger = Person(api), Person(api, read_only=True), Person(api, "other")
    visitor, requests = api.client_with(None), list(every_request(api, ids))
    assert len(requests) > 50

    for method, address in requests:
        assert visitor.request(method, address).headers["Location"].startswith("/ui/sign-in")
        if method == "POST":
            assert owner.browser.post(address).status_code == 403, address
            if address != "/ui/sign-out":
                assert reader.post(address).status == 403, address
        if any(id in address for id in ids.values()):
            (stranger.post if method == "POST" else stranger.open)(address)
            # Discarding what is not there is no fault, since it may have been swept away.
            assert stranger.status == 404 or address.endswith("/discard"), address
            assert "confidential" not in stranger.text

    assert {owner.open(f"/ui/{kind}/{id}").status for kind, id in ids.items()} == {200}
