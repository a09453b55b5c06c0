"""One name and one title for each schema of the OpenAPI document, as client generators need.

APIFlask lists a nested model again under each model that holds it, as `JobView.JobProgress`.
"""

import json
import re
from collections import defaultdict

from rnmf_service.store.tables import Document

_REFERENCE = re.compile(r'"#/components/schemas/([^"]+)"')


def with_unique_schemas(spec: Document) -> Document:
    """Merge the copies of each model. Different models of one name keep their qualified names."""
    schemas = spec["components"]["schemas"]
    names = {name: name.rpartition(".")[2] for name in schemas}
    while clashing := _clashing(schemas, names):
        names |= {name: name.replace(".", "") for name in clashing}
    spec = _renamed(spec, names)
    spec["components"]["schemas"] = {
        names[name]: _titled(schema, names[name])
        for name, schema in spec["components"]["schemas"].items()
    }
    return spec


def _clashing(schemas: Document, names: dict[str, str]) -> list[str]:
    versions = defaultdict(set)
    for name, schema in _renamed(schemas, names).items():
        versions[names[name]].add(json.dumps(schema, sort_keys=True))
    merged = (name for name in schemas if names[name] != name.replace(".", ""))
    return [name for name in merged if len(versions[names[name]]) > 1]


def _renamed(document: Document, names: dict[str, str]) -> Document:
    text = _REFERENCE.sub(
        lambda hit: f'"#/components/schemas/{names[hit[1]]}"', json.dumps(document)
    )
    return dict(json.loads(text, object_hook=_constant_as_choice))


def _constant_as_choice(schema: Document) -> Document:
    """Generated code for `int | "auto"` refuses the numbers if "auto" is given as a `const`."""
    if isinstance(schema.get("const"), str):
        schema["enum"] = [schema.pop("const")]
    return schema


def _titled(schema: Document, title: str) -> Document:
    """Generators name a class after each title, and fields such as `params` occur many times."""
    for field in schema.get("properties", {}).values():
        field.pop("title", None)
    return schema | {"title": title}
