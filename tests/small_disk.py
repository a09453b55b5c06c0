"""A real filesystem of a few megabytes, which needs no root: a tmpfs in a user namespace."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

MB = 2**20
MOUNT = 'mount -t tmpfs -o size="$1" small "$0" && : > "$0/filler" && echo mounted && exec cat'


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

    def fill(self, leaving=0):
        """Take the rest, as another program might."""
        with (self.view / "filler").open("r+b") as filler:
            while (spare := self.free - leaving) > 0:
                end = filler.seek(0, os.SEEK_END)
                with suppress(OSError):  # The database may have taken some of it first.
                    os.posix_fallocate(filler.fileno(), end, spare)

    def unfill(self):
        os.truncate(self.view / "filler", 0)
