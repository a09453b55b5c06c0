"""What every method shares while it runs: the loop, the threads and the crew's messages."""

from rnmf.core.machine import require_package

require_package("numba", "Fitting in this process")
