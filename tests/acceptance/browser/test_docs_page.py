"""Each operation works from /docs as it is first shown."""

import pytest
from playwright.sync_api import expect

from rnmf_service.api.examples import example_files
from tests.browser import WORK_MS

# Swagger UI takes a second to draw an operation, so most are sent through the page's hook alone.
SEND_ALL = """async (key) => {
  const { completeRequest } = await import("/docs/page/docs.js");
  const failures = [];
  const { paths } = await (await fetch("openapi.json")).json();
  for (const [path, operations] of Object.entries(paths)) {
    for (const [method, { parameters = [], requestBody }] of Object.entries(operations)) {
      const shown = (place) => parameters.filter((each) => each.in === place && each.required);
      const query = shown("query").map((each) => `${each.name}=${encodeURI(each.example)}`);
      const request = await completeRequest({
        method: method.toUpperCase(),
        url: `${path.replace("{id}", shown("path")[0]?.example)}?${query.join("&")}`,
        headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
        body: JSON.stringify(requestBody?.content["application/json"].example),
      });
      const response = await fetch(request.url, request);
      if (!response.ok) failures.push([method, path, await response.text()]);
    }
  }
  return failures;
}"""


@pytest.fixture
def docs(page):
    page.goto("/docs")
    expect(page.locator(".opblock").first).to_be_visible()
    return page


def test_every_operations_example_works(stack, docs):
    assert docs.evaluate(SEND_ALL, stack.key) == []


def test_upload_forms_send_only_what_is_filled_in(docs, key):
    docs.locator(".auth-wrapper button").click()
    docs.locator(".modal-ux input").fill(key)
    docs.locator(".modal-ux button.authorize").click()
    docs.locator(".modal-ux button.btn-done").click()

    for path, name in {"/v1/datasets": "counts.csv", "/v1/graphs": "neighbours.csv"}.items():
        block = docs.locator(f".opblock-post:has([data-path='{path}'])")
        block.locator(".opblock-summary-control").click()
        block.locator(".body-param-content-type select").select_option("multipart/form-data")
        file = {"name": name, "mimeType": "text/csv", "buffer": example_files()[name].encode()}
        block.locator("tr[data-property-name=file] input[type=file]").first.set_input_files(file)
        block.locator("button.execute").click()

        status = block.locator(".live-responses-table tbody .response-col_status")
        expect(status).to_have_text("201", timeout=WORK_MS)
        block.locator(".opblock-summary-control").click()
