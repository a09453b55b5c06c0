"""Chromium, a TLS proxy to put in front of the service, and what every page must pass."""

import socket
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.servers import Server, make_certificate, program

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 740}
WORK_MS = 180_000
"""A new worker may have to compile its kernels."""
SMALLEST_TEXT = 11

# Text in a drawing is as large as the drawing is scaled.
_SMALL_TEXTS = """least => [...document.body.querySelectorAll("*")]
  .filter((each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
  .filter((each) => each.checkVisibility() && each.getClientRects().length)
  .map((each) => {
    const matrix = each.getScreenCTM?.() ?? { a: 1, b: 0 };
    const size = parseFloat(getComputedStyle(each).fontSize) * Math.hypot(matrix.a, matrix.b);
    return [each.textContent.trim().slice(0, 40), size];
  })
  .filter(([, size]) => size < least - 0.01)"""
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {certificate}; ssl_certificate_key {key};
        client_max_body_size 0;
        location / {{
            proxy_pass {upstream};
            proxy_set_header Host $http_host;
            proxy_redirect off;
            proxy_read_timeout 600s;
        }}
    }}
}}
"""


class TlsProxy(Server):
    """nginx, which neither says that the request was secure nor mends the redirects."""

    def __init__(self, upstream):
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        certificate, key = make_certificate(self.folder)
        text = _NGINX.format(port=self.port, certificate=certificate, key=key, upstream=upstream)
        (self.folder / "nginx.conf").write_text(text)

    def command(self):
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@contextmanager
def tab(browser, url):
    """A tab that fails the test if a script or the policy objects, or if it leaves this address."""
    faults, own = [], (f"{url}/", "file:", "data:", "blob:")
    context = browser.new_context(base_url=url, viewport=DESKTOP, ignore_https_errors=True)

    def note_error(line):
        if line.type == "error" and "the server responded with a status of 4" not in line.text:
            faults.append(line.text)

    context.on("console", note_error)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    try:
        yield context.new_page()
    finally:
        context.close()
    assert faults == []


def sign_in(page, key, address="/ui"):
    page.goto(address)
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def page_faults(page):
    """List what would hinder a reader, at a desk in the light and on a phone in the dark."""
    faults = []
    for viewport, scheme, rules in (
        (PHONE, "dark", {}),
        (DESKTOP, "light", {"runOnly": ["color-contrast", "link-in-text-block"]}),
    ):
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        found = [f"small text: {each}" for each in page.evaluate(_SMALL_TEXTS, SMALLEST_TEXT)[:5]]
        if (beyond := page.evaluate(_OVERFLOW)) > 0:
            found.append(f"{beyond} px are off the screen")
        options = {"resultTypes": ["violations"], "preload": False, **rules}
        found += [
            f"{each['id']}: {each['nodes'][0]['html'][:200]} {each['nodes'][0]['failureSummary']}"
            for each in Axe().run(page, options=options).response["violations"]
            if each["impact"] in ("serious", "critical")
        ]
        faults += [f"{page.title()}, {scheme}: {each}" for each in found]
    return faults
