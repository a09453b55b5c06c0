"""A finished report, and the templates that write one."""

import base64
import hashlib
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rnmf.core.version import VERSION
from rnmf.core.writing import replacing
from rnmf.report import wording
from rnmf.report.colors import component_tone, tone_rules

STYLESHEET = (files(__package__) / "templates/report.css").read_text("utf-8") + tone_rules()
_DIGEST = base64.b64encode(hashlib.sha256(STYLESHEET.encode()).digest()).decode()
POLICY = f"default-src 'none'; img-src data:; style-src 'sha256-{_DIGEST}'"
"""The file's own content security policy, which holds wherever it is opened."""

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(wording.FILTERS)
_templates.globals.update(version=VERSION, tone_of=component_tone)


@dataclass(frozen=True)
class Report:
    title: str
    body: Markup = field(repr=False)
    """The content alone, for a page that loads `STYLESHEET` itself."""
    lookup: Markup = field(default=Markup(), repr=False)
    """A card for each region, which links in the body lead to. A whole document ends with it."""

    def linking_to(self, address: str) -> Markup:
        """Give the body for a site that has a page for each region, at `address` + its position."""
        return self.body.replace(Markup('href="#region-'), Markup('href="{}').format(address))

    def html(self) -> str:
        """Give the whole document."""
        return str(render("document.html", report=self, css=Markup(STYLESHEET), policy=POLICY))

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as file:
            file.write(self.html().encode())


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
