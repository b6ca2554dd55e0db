"""Debian's QEMU, kernel, busybox and udev. They are only unpacked, so the machine is not changed."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

KERNEL = "linux-image-cloud-amd64"
FOR_THE_GUEST = ["busybox-static", "udev", "libkmod2", "libacl1", "libblkid1", "libcap2"]
EMULATOR = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def obstacle() -> str:
    """Why the lab cannot run here, if it cannot."""
    if not shutil.which("apt-get") or os.uname().machine != "x86_64":
        return "the guest lab needs Debian on amd64"
    return ""


def unpack(work: Path) -> Path:
    """The folder in which the packages are unpacked, with those libraries that the machine lacks."""
    root = work / "root"
    if root.exists():
        return root
    with tempfile.TemporaryDirectory(dir=work) as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        options = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        apt = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", *options]
        output(*apt, "update")
        plan = output(*apt, "install", "--simulate", "--no-install-recommends", *EMULATOR)
        libraries = re.findall(r"^Inst (\S+)", plan, re.MULTILINE)
        kernel = re.findall(r"Depends: (\S+)", output("apt-cache", *options, "depends", KERNEL))
        output(*apt, "download", *{*kernel, *FOR_THE_GUEST, *EMULATOR, *libraries}, cwd=scratch)
        for package in scratch.glob("*.deb"):
            output("dpkg-deb", "--extract", package, scratch / "root")
        (scratch / "root").rename(root)
    return root


def environment(root: Path) -> dict[str, str]:
    """The variables under which an unpacked program finds its libraries."""
    folders = [root / "usr/lib/x86_64-linux-gnu", root / "lib/x86_64-linux-gnu"]
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders)), "PATH": os.defpath}
