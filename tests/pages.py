"""Somebody who uses the pages with no script: they open one, change some fields and send it."""

from rnmf_service.store import keys
from tests.markup import Page

UNSENT = ("file", "radio", "checkbox")


class Person:
    def __init__(self, api, project=keys.FIRST_PROJECT, **kind):
        self.browser = api.client_with(None)
        self.browser.follow_redirects = True
        self.open("/ui/").send(key=keys.create_key(api.store, project, **kind)[1])
        self.token = self.page.fields["csrf_token"]

    def open(self, address):
        return self._see(self.browser.get(address))

    def post(self, address, fields=None, files=None):
        sent = [("file", (name, text.encode())) for name, text in (files or {}).items()]
        data = {"csrf_token": getattr(self, "token", ""), **(fields or {})}
        return self._see(self.browser.post(address, data=data, files=sent or None))

    def choose(self, files):
        return self.post("/ui/setups", files=files)

    def send(self, button=None, files=None, **changes):
        """Send the page's fields as they stand, but for these changes."""
        return self.post(
            self.address, self.form | changes | ({button: ""} if button else {}), files
        )

    @property
    def form(self):
        """Each field's values. A text area counts as empty."""
        values, select = {}, None
        for tag, each in self.page.elements:
            if tag == "select":
                select = values.setdefault(each["name"], [])
                select.append(None)
            elif tag == "option" and (select[-1] is None or "selected" in each):
                select[-1] = each.get("value", "")
            elif tag == "input" and (each.get("type") not in UNSENT or "checked" in each):
                values.setdefault(each["name"], []).append(each.get("value", ""))
        return values

    @property
    def refused(self):
        return [each["name"] for _, each in self.page.elements if "aria-invalid" in each]

    def _see(self, response):
        self.address, self.status = response.url.path, response.status_code
        self.text, self.page = response.text, Page(response.text)
        return self
