"""Find patterns in counts spread over places."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnmf.client import Client as Client
    from rnmf.dataset import Dataset as Dataset
    from rnmf.errors import InputError as InputError
    from rnmf.errors import LimitError as LimitError
    from rnmf.errors import RnmfError as RnmfError
    from rnmf.fitting import fit as fit
    from rnmf.graph import Graph as Graph
    from rnmf.model import Model as Model
    from rnmf.studies.results import Study as Study
    from rnmf.studies.running import study as study

__version__ = "0.1.0"

# Loaded on first use, so that the client and the command line start without Numba or Polars.
_HOMES = {
    "Client": "client",
    "Dataset": "dataset",
    "Graph": "graph",
    "InputError": "errors",
    "LimitError": "errors",
    "Model": "model",
    "RnmfError": "errors",
    "Study": "studies.results",
    "fit": "fitting",
    "study": "studies.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rnmf' has no attribute {name!r}")
    return getattr(import_module(f"rnmf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
