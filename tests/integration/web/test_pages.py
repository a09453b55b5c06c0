"""The pages: signing in, what each caller may see and do, lists and reports."""

import logging
from urllib.parse import quote

import httpx
import pytest
from sqlalchemy import select, update

from rnmf_service.store import keys
from rnmf_service.store.tables import SignIn
from rnmf_service.web.sessions import COOKIE
from tests.in_process import SAMPLE_COUNTS
from tests.markup import HOSTILE, Page

SIGN_IN = "/ui/sign-in"


def new_key(api, project=keys.FIRST_PROJECT, **kind):
    return keys.create_key(api.store, project, **kind)[1]


def sign_in(browser, key, address=SIGN_IN, **options):
    form = Page(browser.get(address).text).fields
    return browser.post(address, data={**form, "key": key}, **options)


def signed_in(api, *project, **kind):
    browser = api.client_with(None)
    assert sign_in(browser, new_key(api, *project, **kind)).status_code == 303
    return browser


def submit(browser, address, **options):
    """Post a form with the token that the browser's own pages carry."""
    token = Page(browser.get("/ui/graphs").text).fields["csrf_token"]
    return browser.post(address, data={"csrf_token": token}, **options)


def is_signed_out(browser):
    response = browser.get("/ui/jobs")
    return response.status_code == 303 and response.headers["Location"].startswith(SIGN_IN)


def queue(api, collection="jobs"):
    body = {"dataset": api.dataset(SAMPLE_COUNTS), "params": {"rank": 1}}
    return api.client.post(f"/v1/{collection}", json=body).json()["id"]


def status(api, id, collection="jobs"):
    return api.client.get(f"/v1/{collection}/{id}").json()["status"]


def test_the_key_reaches_no_cookie_page_log_or_table(each_api, caplog):
    key, browser = new_key(each_api), each_api.client_with(None)

    with caplog.at_level(logging.DEBUG, "rnmf_service"):
        response = sign_in(browser, key, follow_redirects=True)

    cookie = response.history[0].headers["Set-Cookie"]
    assert (response.status_code, response.url.path) == (200, "/ui/")
    assert cookie.split("; ")[1:] == ["HttpOnly", "Path=/ui", "SameSite=Lax"]
    with each_api.store.read() as session:
        stored = repr(session.execute(select(SignIn.__table__)).all())
    logged = repr([vars(record) for record in caplog.records])
    assert key not in cookie + response.text + logged + stored
    assert browser.cookies[COOKIE] not in response.text + logged + stored


@pytest.mark.parametrize(
    ("address", "headers"),
    [
        (f"https://rnmf.test{SIGN_IN}", {}),
        (SIGN_IN, {"X-Forwarded-Proto": "https"}),
        (SIGN_IN, {"Origin": "https://rnmf.test"}),
    ],
)
def test_the_cookie_is_secure_under_https(api, address, headers):
    response = sign_in(api.client_with(None), new_key(api), address, headers=headers)

    assert "Secure" in response.headers["Set-Cookie"].split("; ")


@pytest.mark.parametrize("key", ["", "guess", "é\x00"])
def test_a_wrong_key_is_refused(api, key):
    browser = api.client_with(None)

    response = sign_in(browser, key)

    assert (response.status_code, "unknown or revoked" in response.text) == (403, True)
    assert is_signed_out(browser)


def test_a_cookie_from_before_signing_in_or_after_signing_out_is_worthless(api):
    browser, copy = api.client_with(None), api.client_with(None)
    browser.get(SIGN_IN)
    copy.cookies = httpx.Cookies(browser.cookies)

    sign_in(browser, new_key(api, read_only=True))
    assert is_signed_out(copy)

    copy.cookies = httpx.Cookies(browser.cookies)
    assert not is_signed_out(copy)
    submit(browser, "/ui/sign-out")
    assert is_signed_out(copy)
    assert not browser.cookies


def test_a_session_ends_with_its_key_or_its_time(each_api):
    record, key = keys.create_key(each_api.store, keys.FIRST_PROJECT)
    revoked, expired = each_api.client_with(None), signed_in(each_api)
    sign_in(revoked, key)

    keys.revoke_key(each_api.store, record.id)
    assert (is_signed_out(revoked), is_signed_out(expired)) == (True, False)

    with each_api.store.write() as session:
        session.execute(update(SignIn).values(expires_at=0))
    assert is_signed_out(expired)

    signed_in(each_api)
    with each_api.store.read() as session:
        assert len(session.scalars(select(SignIn)).all()) == 1


def test_the_cookie_does_not_open_the_api(api):
    cookie = f"{COOKIE}={signed_in(api).cookies[COOKIE]}"

    assert api.client_with(None).get("/v1/jobs", headers={"Cookie": cookie}).status_code == 401


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/ui/models?name=a+b", "/ui/models?name=a+b"),
        ("//rnmf.test/ui/models", "/ui/"),
        ("/ui/models\r\nX: y", "/ui/"),
    ],
)
def test_signing_in_leads_back_to_our_own_pages_only(api, wanted, reached):
    response = sign_in(api.client_with(None), new_key(api), f"{SIGN_IN}?next={quote(wanted)}")

    assert response.headers["Location"] == reached


def test_a_forged_form_does_nothing(api):
    job, browser, visitor = queue(api), signed_in(api), api.client_with(None)
    cancel = f"/ui/jobs/{job}/cancel"
    anothers = Page(signed_in(api).get("/ui/jobs").text).fields

    responses = [
        *(browser.post(cancel, data=form) for form in ({}, {"csrf_token": "é"}, anothers)),
        submit(browser, cancel, headers={"Sec-Fetch-Site": "same-site"}),
        browser.post("/ui/sign-out"),
        visitor.post(SIGN_IN, data={**anothers, "key": new_key(api)}),
    ]

    assert {response.status_code for response in responses} == {403}
    assert status(api, job) == "queued"
    assert (is_signed_out(browser), is_signed_out(visitor)) == (False, True)


def test_a_large_form_is_refused(api):
    assert sign_in(api.client_with(None), "k" * 20_000).status_code == 413


@pytest.mark.parametrize("collection", ["jobs", "studies"])
def test_only_a_read_write_key_of_the_project_cancels(api, collection):
    id = queue(api, collection)
    cancel = f"/ui/{collection}/{id}/cancel"
    reader, owner = signed_in(api, read_only=True), signed_in(api)

    assert cancel not in reader.get(f"/ui/{collection}").text
    assert submit(reader, cancel).status_code == 403
    assert submit(signed_in(api, "other"), cancel).status_code == 404
    assert status(api, id, collection) == "queued"

    assert cancel in owner.get(f"/ui/{collection}/{id}").text
    assert submit(owner, cancel).status_code == 303
    assert status(api, id, collection) == "cancelled"


def test_every_page_is_locked_down_and_shown_only_to_its_project(api):
    ids = api.one_of_each()
    reader, stranger = signed_in(api, read_only=True), signed_in(api, "other")
    lists = [f"/ui/{collection}" for collection in ids]
    singles = [f"/ui/{collection}/{id}" for collection, id in ids.items()]
    downloads = [f"/ui/{each}/{ids[each]}/download/report" for each in ("models", "studies")]

    for address in [*lists, *singles, *downloads]:
        response, refusal = reader.get(address), stranger.get(address)
        policy = response.headers["Content-Security-Policy"]
        assert (response.status_code, "confidential" in response.text) == (200, True), address
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"
        assert refusal.status_code == (200 if address in lists else 404)
        assert "confidential" not in refusal.text


def test_lists_page_and_filter(api):
    ids = [api.graph([(0, 1)], name=f"g{at}", tags=["odd"] * (at % 2)) for at in range(7)]
    browser = signed_in(api)

    def walk(address):
        page = Page(browser.get(address).text)
        older = [link["href"] for link in page.all("a") if link.get("rel") == "next"]
        return [[row["id"] for row in page.all("tr") if row], *(walk(*older) if older else [])]

    assert walk("/ui/graphs?page_size=4") == [ids[:2:-1], ids[2::-1]]
    assert walk("/ui/graphs?page_size=2&tags=odd&name=") == [[ids[5], ids[3]], [ids[1]]]
    assert walk("/ui/graphs?name=g4") == [[ids[4]]]
    assert browser.get("/ui/graphs?page_token=x").status_code == 422


def test_names_and_labels_stay_text(api):
    naming = {"name": HOSTILE[0], "tags": HOSTILE[1:]}
    data = api.dataset(dict(zip(HOSTILE, SAMPLE_COUNTS, strict=False)), **naming)
    graph = api.graph([HOSTILE[:2], HOSTILE[2:4]], **naming)
    job = api.job(dataset=data, graph=graph, params={"rank": 1}, **naming)
    api.work()
    model, browser = api.client.get(f"/v1/jobs/{job}").json()["model"], signed_in(api)

    for collection, id in {"datasets": data, "graphs": graph, "jobs": job, "models": model}.items():
        for address in (f"?name={quote(HOSTILE[0])}", f"/{id}", f"/{quote(HOSTILE[1])}"):
            page = Page(browser.get(f"/ui/{collection}{address}").text)
            assert page.is_inert
            assert HOSTILE[0] in page.text or HOSTILE[1] in page.text
    disposition = browser.get(f"/ui/models/{model}/download/report").headers["Content-Disposition"]
    assert disposition == f"attachment; filename={model}.html"


def test_a_report_follows_new_names_and_outlives_a_studys_model(api):
    study = queue(api, "studies")
    address = f"/v1/studies/{study}/report"
    assert api.client.get(address).status_code == 409
    api.work()
    model = api.client.get(f"/v1/studies/{study}").json()["model"]
    assert "Pattern 0 is" in api.client.get(address).text

    api.client.put(f"/v1/models/{model}/names", json={"names": ["Commute"]})
    assert "Commute is" in api.client.get(address).text

    api.client.delete(f"/v1/models/{model}").raise_for_status()
    text = api.client.get(address).text
    assert ("Recommendation" in text, "Commute" in text) == (True, False)
