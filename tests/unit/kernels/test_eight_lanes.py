"""The kernels as a CPU without AVX-512 compiles them, whatever CPU this is."""

import os
import subprocess
import sys

from numba.core.codegen import get_host_cpu_features

CHECKS_OF_ARITHMETIC = [
    "tests/unit/methods/test_equations.py",
    "tests/unit/methods/test_one_step_twins.py",
    "tests/unit/methods/test_compressed_layout.py",
    "tests/unit/answers/test_projection.py",
]
RUN_AT_EIGHT_LANES = """
import sys, pytest
from rnmf.kernels.simd.vectors import LANES
assert LANES == 8, LANES
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def test_they_pass_the_checks_of_arithmetic(pytestconfig):
    narrow = {"NUMBA_CPU_FEATURES": get_host_cpu_features().replace("+avx512", "-avx512")}
    run = subprocess.run(
        [sys.executable, "-c", RUN_AT_EIGHT_LANES, *CHECKS_OF_ARITHMETIC],
        env=os.environ | narrow,
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
