"""One solver for each method of `rnmf.params.METHODS`."""

from typing import Any

from rnmf.engine.solver import Solver
from rnmf.methods.classic import Classic
from rnmf.methods.gnmf import Gnmf
from rnmf.methods.mixed import Mixed
from rnmf.methods.mixed_classic import MixedClassic
from rnmf.methods.nmf import Nmf
from rnmf.methods.nmmf import Nmmf
from rnmf.methods.ntf import Ntf
from rnmf.methods.regional import Regional

SOLVERS: dict[str, type[Solver[Any]]] = {
    "regional": Regional,
    "regional-classic": Classic,
    "mixed": Mixed,
    "mixed-classic": MixedClassic,
    "nmf": Nmf,
    "gnmf": Gnmf,
    "ntf": Ntf,
    "nmmf": Nmmf,
}
