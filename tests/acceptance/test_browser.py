"""A person in Chromium, on the real stack."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import program
from tests.workload import ENDLESS, Workload

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
FIRST_START_MS = 180_000
"""A new worker may have to compile its kernels."""


@pytest.fixture
def page(stack):
    """A browser tab that fails the test if it logs an error or asks another host for anything."""
    faults = []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        page = chromium.new_page(base_url=stack.url)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error))
        own = (f"{stack.url}/", "file:", "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield page
        chromium.close()
    assert faults == []


def test_signing_in_watching_a_job_finish_and_opening_its_report(stack, page, tmp_path):
    page.goto("/")
    page.get_by_label("API key").fill(stack.key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    assert page.evaluate("document.cookie") == ""

    # Both jobs are submitted after the list has loaded, so it must bring itself up to date.
    with closing(Workload(stack.url, stack.key, stack.store)) as workload:
        endless = page.locator(f"#{workload.submit(max_iter=ENDLESS)}")
        expect(endless).to_contain_text("Iteration", timeout=FIRST_START_MS)
        expect(endless).not_to_have_text(endless.text_content())
        endless.get_by_role("button", name="Cancel").click()
        expect(endless).to_contain_text("cancelled")

        job = page.locator(f"#{workload.submit(rank=3, max_iter=2000)}")
        expect(job).to_contain_text("succeeded", timeout=60_000)

    job.get_by_role("link", name="Report").click()
    expect(page.get_by_role("heading", name="What the model found")).to_be_visible(timeout=60_000)
    expect(page.get_by_role("img", name="Pattern 0 by row")).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("link", name="Download report").click()
    download.value.save_as(tmp_path / "report.html")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_role("img", name="Pattern 0 by row")).to_be_visible()
    expect(page.locator("main")).to_have_css("max-width", "1008px")
