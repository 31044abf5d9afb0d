"""A small disk that can lose power, fill up and hang.

A plain loop device loses nothing when it is cut off, since what it was given is safe in the host's
page cache. So this one's image lies on a second file system, the platter. The platter's page cache
is then the disk's volatile cache: a flush writes it out, and shutting the platter down drops it.
"""

import ctypes
import errno
import fcntl
import os
import shutil
import struct
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Self

from interop.servers import wait_for

_CLONE_NEWNS = 0x20000
_EXT4_IOC_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, struct.pack("I", 2)
_FLUSHES_IN_STAT = 15


@cache
def obstacle() -> str | None:
    """Why no disk can be made here. If one can, this process's mounts are private from now on."""
    if os.geteuid() != 0 or not os.access("/dev/loop-control", os.W_OK):
        return "needs root and loop devices"
    if missing := [tool for tool in ("mkfs.ext4", "fsfreeze") if not shutil.which(tool)]:
        return f"needs {' and '.join(missing)}"
    # Nobody else can then keep a disk mounted, and it goes away even if this process is killed.
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS) != 0:
        return "needs the right to mount file systems"
    _run("mount", "--make-rprivate", "/")
    return None


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _format(image: Path, size: str, *options: str | Path) -> None:
    _run("mkfs.ext4", "-q", "-b4096", "-m0", "-Elazy_itable_init=0", *options, image, size)


def _unmount(path: Path) -> None:
    # A killed server's ring holds its files for a moment. The loop device detaches by itself.
    attempt = ["umount", "--quiet", str(path)]
    wait_for(
        f"{path} to unmount", lambda: not subprocess.run(attempt, capture_output=True).returncode
    )


class Disk:
    """Inside a `with`, it is mounted on `path` and starts with what that held."""

    def __init__(self, path: Path, heeds_flushes: bool = True) -> None:
        self.path = path
        self._options = "loop" if heeds_flushes else "loop,nobarrier"
        self._platter = path.with_name("platter")
        self._platter_image = path.with_name("platter.img")
        self._image = self._platter / "disk.img"
        self._filler = path / "filler"
        self._mounts = ExitStack()

    def __enter__(self) -> Self:
        self._platter.mkdir()
        _format(self._image, "64M", "-d", self.path)
        _format(self._platter_image, "96M", "-d", self._platter)
        self._image.unlink()
        self._mount()
        return self

    def __exit__(self, *_: object) -> None:
        self._mounts.close()
        self._platter_image.unlink()

    def _mount(self) -> None:
        with ExitStack() as mounts:
            # The platter's own device never loses power, so the host need not flush it.
            _run("mount", "-o", "loop,nobarrier", self._platter_image, self._platter)
            mounts.callback(_unmount, self._platter)
            _run("mount", "-o", self._options, self._image, self.path)
            mounts.callback(_unmount, self.path)
            self._mounts = mounts.pop_all()

    def cut_power(self) -> None:
        """All that was not flushed is lost, and the device fails every write with EIO."""
        platter = os.open(self._platter, os.O_RDONLY)
        try:
            fcntl.ioctl(platter, _EXT4_IOC_SHUTDOWN, _WITHOUT_FLUSHING)
        finally:
            os.close(platter)

    def restore_power(self) -> None:
        """No process may be using the disk."""
        self._mounts.close()
        self._mount()

    def flushes(self) -> int:
        """How many the device has carried out since it got power."""
        device = self.path.stat().st_dev
        figures = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return int(figures.split()[_FLUSHES_IN_STAT])

    def fill(self) -> None:
        with self._filler.open("ab") as filler:
            try:
                # What it could allocate stays allocated.
                os.posix_fallocate(filler.fileno(), 0, 1 << 30)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            os.fsync(filler.fileno())

    def make_room(self) -> None:
        self._filler.unlink()

    def freeze(self) -> ExitStack:
        """Every write hangs until the `with` that takes the result ends."""
        _run("fsfreeze", "--freeze", self.path)
        thaw = ExitStack()
        thaw.callback(_run, "fsfreeze", "--unfreeze", self.path)
        return thaw
