"""Reading an HTML page as a browser would: its elements, and the text that it shows."""

from html.parser import HTMLParser

HOSTILE = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=y>',
    "</text></svg><b>&amp;",
    r"$\frac{$ $x^2$",
    "{{ 7 * 7 }}",
    "東京 🚕",
)
"""Labels that must stay text."""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip() and self.lasttag != "style":
            self.pieces.append((self.lasttag, text.strip()))

    @property
    def text(self):
        return " ".join(" ".join(text for _, text in self.pieces).split())

    def texts(self, tag):
        """Give the text that directly follows each start of a tag."""
        return [text for after, text in self.pieces if after == tag]

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    @property
    def charts(self):
        return [each["aria-label"] for each in self.all("svg") if "aria-label" in each]

    @property
    def fields(self):
        return {each["name"]: each.get("value", "") for each in self.all("input")}

    @property
    def is_inert(self):
        """Whether it has no inline script or style attribute, and none of `HOSTILE`'s elements."""
        names = {name for _, attributes in self.elements for name in attributes}
        return not (
            any(name == "style" or name.startswith("on") for name in names)
            or any("src" not in script for script in self.all("script"))
            or any(image["src"] == "x" for image in self.all("img"))
            or self.all("b")
        )
