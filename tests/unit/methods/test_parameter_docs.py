from pathlib import Path

import pytest

from rnmf.params import METHODS

PAGE = Path(__file__).parents[3] / "docs/methods.md"


@pytest.mark.parametrize("method", METHODS)
def test_the_docs_give_every_parameter_as_its_model_describes_it(method):
    section = PAGE.read_text().split("## Parameters")[1].split("##")[0]
    rows = [line.split(" | ") for line in section.splitlines() if line.startswith("| `")]
    documented = {
        name.strip("| `"): meaning.removesuffix(" |")
        for name, methods, _, meaning in rows
        if methods == "all" or f"`{method}`" in methods
    }
    fields = METHODS[method].params.model_fields
    assert documented == {name: " ".join(f.description.split()) for name, f in fields.items()}
