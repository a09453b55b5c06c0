"""A real filesystem of a few megabytes, which needs no root: a tmpfs in a user namespace."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

MB = 2**20
MOUNT = 'mount -t tmpfs -o size="$1" small "$0" && echo mounted && exec cat'


class SmallDisk:
    """A context manager. Commands that start with `prefix` see it at `folder`, others at `view`."""

    def __init__(self, folder, megabytes, **as_user):
        unshare = ["unshare", "--user", "--map-root-user", "--mount"]
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-c", MOUNT, folder, f"{megabytes}m"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **as_user,
        )
        assert self._holder.stdout.readline(), "this host does not allow user namespaces"
        pid = self._holder.pid
        self.folder, self.view = folder, Path(f"/proc/{pid}/root{folder}")
        self.prefix = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    @property
    def free(self):
        return shutil.disk_usage(self.view).free

    def fill(self):
        """Take the last byte, as another program might."""
        with (self.view / "filler").open("ab") as filler:
            while free := self.free:
                try:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, free)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

    def unfill(self):
        (self.view / "filler").unlink(missing_ok=True)
