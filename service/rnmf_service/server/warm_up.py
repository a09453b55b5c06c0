"""Compile the one kernel that requests use, on a host that has no worker to do so."""

import os

from rnmf.kernels.projection import warm_up
from rnmf_service.logs import configure_logging
from rnmf_service.processes import end_with_parent
from rnmf_service.settings import Settings

if __name__ == "__main__":
    end_with_parent()
    configure_logging(Settings().log_level)
    os.nice(10)
    warm_up()
