"""Real English text that is wherever the benchmarks run: the docstrings of installed packages."""

import ast
import warnings
from importlib.util import find_spec
from pathlib import Path

CORPORA = {
    "small": ("sklearn",),
    "large": ("sklearn", "scipy", "numpy", "pandas", "matplotlib", "polars", "sqlalchemy", "numba"),
}
FEWEST_WORDS = 20
DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef


def read_docstrings(packages):
    """Give each different docstring that is more than a line or two."""
    found = {}
    for package in packages:
        for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
            with warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(path.read_bytes()))
            found |= {ast.get_docstring(n): None for n in nodes if isinstance(n, DOCUMENTED)}
    return [text for text in found if text and len(text.split()) >= FEWEST_WORDS]
