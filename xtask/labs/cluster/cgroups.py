"""The Nodes' cgroups. They are the one thing that does not end with the sandbox's namespaces."""

import errno
import os
import time
import zlib
from pathlib import Path

from commands import PATIENCE
from folders import Folders

# The errors from a cgroup that has just been removed, as runc does when a container ends.
GONE = (errno.ENOENT, errno.ENODEV)


def parents() -> list[Path]:
    """Where a Node's cgroup goes in each hierarchy.

    Under cgroup v1 that is this process's own cgroup, so its limits hold for the lab. Under v2 a
    cgroup with processes cannot pass controllers on, so it is the root.
    """
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    found = []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for _, _, _, root, mount_point, *_, kind, _, options in mounts:
            is_v1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            if is_v1 or (kind == "cgroup2" and not controllers):
                own = os.path.relpath(path, root) if len(lines) > 1 else "."
                found.append(Path(mount_point) / own)
                break
    return found


def _prefix(folders: Folders) -> str:
    return f"diskmoor-lab-{zlib.crc32(bytes(folders.work)):08x}-"


def create(folders: Folders, node: str) -> list[Path]:
    groups = [parent / f"{_prefix(folders)}{node}" for parent in parents()]
    for group in groups:
        group.mkdir()
        # A new v1 cpuset has no processors and no memory.
        for name in ("cpuset.cpus", "cpuset.mems"):
            if (group.parent / name).exists():
                (group / name).write_text((group.parent / name).read_text())
    return groups


def processes(group: Path) -> list[int]:
    """The processes in `group` and under it."""
    found: list[int] = []
    for folder, _, _ in os.walk(group):
        try:
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
        except OSError as error:
            if error.errno not in GONE:
                raise
    return found


def remove(folders: Folders, node: str = "*") -> None:
    """Removes one Node's cgroups, or every Node's, as soon as their processes have ended."""
    deadline = time.monotonic() + PATIENCE
    for parent in parents():
        while groups := list(parent.glob(f"{_prefix(folders)}{node}")):
            try:
                for folder, _, _ in os.walk(groups[0], topdown=False):
                    os.rmdir(folder)
            except OSError as error:
                if error.errno not in (errno.EBUSY, *GONE) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
