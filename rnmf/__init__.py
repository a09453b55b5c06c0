"""Find patterns in counts spread over places."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rnmf.core.version import VERSION

if TYPE_CHECKING:
    from rnmf.client import Client as Client
    from rnmf.core.errors import InputError as InputError
    from rnmf.core.errors import LimitError as LimitError
    from rnmf.core.errors import RnmfError as RnmfError
    from rnmf.fitting.fit import fit as fit
    from rnmf.fitting.model import Model as Model
    from rnmf.inputs import Dataset as Dataset
    from rnmf.inputs import Graph as Graph
    from rnmf.studies.local import study as study
    from rnmf.studies.results import Study as Study

__version__ = VERSION

# Loaded on first use, so that the client and the command line start without Numba or Polars.
_HOMES = {
    "Client": "client",
    "Dataset": "inputs",
    "Graph": "inputs",
    "InputError": "core.errors",
    "LimitError": "core.errors",
    "Model": "fitting.model",
    "RnmfError": "core.errors",
    "Study": "studies.results",
    "fit": "fitting.fit",
    "study": "studies.local",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rnmf' has no attribute {name!r}")
    return getattr(import_module(f"rnmf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
