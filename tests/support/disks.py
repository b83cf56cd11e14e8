"""A folder whose disk a test can fill, so that the system itself refuses the writes."""

import os
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress


class SmallDisk:
    """A file system of its own. Writes fail with ENOSPC."""

    def __init__(self, folder):
        self.folder, self.is_full = folder, False

    def fill(self):
        with suppress(OSError), (self.folder / "ballast").open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        self.is_full = True

    def free(self):
        (self.folder / "ballast").unlink(missing_ok=True)
        self.is_full = False


class SizeLimit:
    """A limit on this process and its workers. Writes fail with EFBIG, to whichever file."""

    def __init__(self, folder, crew):
        self.folder, self.is_full = folder, False
        self._pools = (crew.readers, crew.cutters, *crew.trainers.values())
        self._usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(self):
        self._limit((0, self._usual[1]))
        self.is_full = True

    def free(self):
        self._limit(self._usual)
        self.is_full = False

    def _limit(self, limits):
        for pid in (os.getpid(), *(pid for pool in self._pools for pid in pool.pids())):
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def fillable(folder, crew):
    """A small disk where mounting is allowed, and a limit elsewhere."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode
    disk = SmallDisk(folder) if mounted else SizeLimit(folder, crew)
    try:
        yield disk
    finally:
        disk.free()
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
