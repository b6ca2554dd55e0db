"""A disk as one Node sees it: a loop device of that Node's own, over the disk's file.

So two Nodes that mount one disk have separate caches and corrupt it, as real machines would.
"""

import errno
import fcntl
import os
import shutil
import stat
import struct
from pathlib import Path

from machine import Machine

LOOP_CTL_GET_FREE = 0x4C82
LOOP_CONFIGURE = 0x4C0A
LO_FLAGS_AUTOCLEAR = 4
# `struct loop_config`, with only the file and the flags set.
LOOP_CONFIG = struct.Struct("=I56xI240x")
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


class Drive:
    def __init__(self, machine: Machine, disk: str, file: Path) -> None:
        self.machine = machine
        self.disk = disk
        self._loop = _open_loop_device(file)
        self._device = os.fstat(self._loop).st_rdev
        self._name = Path(os.readlink(f"/proc/self/fd/{self._loop}")).name
        self._path = machine.devices / self._name
        os.mknod(self._path, stat.S_IFBLK | 0o600, self._device)
        # A loop device has no serial number. On virtio, a Cinder volume's is the start of its ID.
        self._sysfs = machine.sysfs / "block" / self._name
        (self._sysfs / "device").mkdir(parents=True)
        for name in ("dev", "size"):
            (self._sysfs / name).write_text(Path("/sys/block", self._name, name).read_text())
        (self._sysfs / "serial").write_text(disk[:20])
        self.is_plugged = True

    @property
    def is_mounted(self) -> bool:
        """Whether the kernel has its file system open, in any mount namespace."""
        return Path("/sys/fs/ext4", self._name).exists()

    def mount_point(self) -> Path | None:
        return self.machine.mount_point(self._device)

    def unplug(self) -> None:
        """Takes the device away. What was not synced is lost, and later writes fail."""
        if not self.is_plugged:
            return
        self.is_plugged = False
        shutil.rmtree(self._sysfs)
        self._path.unlink()
        if mount_point := self.mount_point():
            folder = os.open(mount_point, os.O_RDONLY)
            try:
                # After an unmount in between, the folder would be on another file system.
                if os.fstat(folder).st_dev == self._device:
                    fcntl.ioctl(
                        folder, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH)
                    )
            finally:
                os.close(folder)

    def close(self) -> None:
        os.close(self._loop)


def _open_loop_device(file: Path) -> int:
    """Opens a device that the kernel frees at its last close. losetup cannot make such a one."""
    with open("/dev/loop-control", "rb") as control, file.open("r+b") as backing:
        while True:
            loop = os.open(f"/dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}", os.O_RDWR)
            try:
                fcntl.ioctl(
                    loop, LOOP_CONFIGURE, LOOP_CONFIG.pack(backing.fileno(), LO_FLAGS_AUTOCLEAR)
                )
            except OSError as error:
                os.close(loop)
                # Another program took the device first.
                if error.errno != errno.EBUSY:
                    raise
            else:
                return loop
