"""Lists that keep still, and signing in from two tabs."""

from contextlib import closing

from playwright.sync_api import expect

from tests.browser import PHONE, WORK_MS, page_faults, sign_in
from tests.workload import ENDLESS, Workload


def test_a_live_list_keeps_still_and_cancelling_asks_first(stack, page):
    with closing(Workload(stack.url, stack.key, stack.store)) as workload:
        id = workload.submit(max_iter=ENDLESS)
        sign_in(page, stack.key, "/ui/jobs")
        row = page.locator(f"#{id}")
        place = row.get_by_role("link", name="Cancel").bounding_box()
        expect(row).to_contain_text("Iteration", timeout=WORK_MS)
        expect(row).not_to_have_text(row.text_content())

        later = workload.submit(rank=2, max_iter=5)
        expect(page.get_by_role("link", name="Show new jobs")).to_be_visible()
        assert row.get_by_role("link", name="Cancel").bounding_box() == place
        page.set_viewport_size(PHONE)
        expect(row.get_by_role("link", name="Cancel")).to_be_in_viewport(ratio=1)

        row.get_by_role("link", name="Cancel").click()
        expect(page.get_by_role("link", name=id)).to_be_visible()
        page.get_by_role("button", name="Cancel the job").click()
        expect(row).to_contain_text("cancelled")
        expect(page.locator(f"#{later}")).to_contain_text("succeeded")
        assert page_faults(page) == []

        page.get_by_role("link", name=later).click()
        expect(page.get_by_text("The fit did not converge")).to_be_visible()
        assert page_faults(page) == []


def test_signing_in_from_a_second_tab_spoils_neither(page, key):
    second = page.context.new_page()
    page.goto("/ui")
    second.goto("/ui/models")

    for each in (page, second):
        each.get_by_label("API key").fill(key)
        each.get_by_role("button", name="Sign in").click()
        expect(each.get_by_role("button", name="Sign out")).to_be_visible()

    expect(second.get_by_role("heading", name="Models")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert page_faults(page) == []
