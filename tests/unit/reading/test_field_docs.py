from pathlib import Path

import pytest

from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import Recipe

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("schema", [Recipe, GraphRecipe])
def test_the_docs_give_every_field_as_the_schema_describes_it(schema):
    lines = [
        line
        for page in ("datasets", "graphs")
        for line in (DOCS / f"{page}.md").read_text().splitlines()
    ]
    for name, field in schema.model_fields.items():
        meaning = " ".join(field.description.split())
        assert any(line.startswith(f"| `{name}`") and meaning in line for line in lines), name
