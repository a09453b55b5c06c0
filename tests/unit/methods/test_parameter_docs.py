from pathlib import Path

import pytest

from rnmf.methods import METHODS

PAGE = Path(__file__).parents[3] / "docs/methods.md"


@pytest.mark.parametrize("method", METHODS)
def test_the_docs_give_every_parameter_as_its_model_describes_it(method):
    rows = [line.split(" | ") for line in PAGE.read_text().splitlines() if line.count(" | ") == 3]
    documented = {
        name.strip("| `"): meaning.removesuffix(" |")
        for name, methods, _, meaning in rows
        if methods == "all" or f"`{method}`" in methods
    }
    fields = METHODS[method].params.model_fields
    assert documented == {name: " ".join(f.description.split()) for name, f in fields.items()}
