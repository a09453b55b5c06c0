"""The cache of compiled kernels saves time, and its faults cost nothing else."""

import errno
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from rnmf.core.errors import RnmfError
from rnmf.kernels import ahead
from rnmf.kernels.compiling import kernel


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Give a function that builds one kernel afresh, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: kernel(lambda value: 2 * value)


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_file_that_was_cut_short_is_compiled_again(new_kernel, tmp_path, kept_bytes):
    new_kernel()(1)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:kept_bytes])
    mending, later = new_kernel(), new_kernel()
    assert mending(2) == later(2) == 4
    assert later.stats.cache_hits


def test_a_kernel_runs_though_the_disk_is_full(new_kernel, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", refuse)
    assert new_kernel()(2) == 4


def test_compiling_goes_on_where_no_child_can_start(new_kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    monkeypatch.setattr(ahead, "usable_cores", lambda: 2)
    monkeypatch.setattr(ahead, "update_regions", new_kernel())
    monkeypatch.setattr(ahead, "TURNS", (numba.int64,))
    assert ahead.compile_regional_kernels.__wrapped__(False)(2) == 4


def test_with_no_writable_folder_the_error_names_the_setting(new_kernel, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("os.makedirs", refuse)
    with pytest.raises(RnmfError, match="NUMBA_CACHE_DIR"):
        new_kernel()
