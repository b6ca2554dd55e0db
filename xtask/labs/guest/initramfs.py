"""The guest's whole file system: busybox, udev, the disk drivers and our programs."""

import re
import shutil
import subprocess
from pathlib import Path

from packages import environment, output

# In the order in which they need each other.
MODULES = [
    "virtio_ring",
    "virtio",
    "virtio_pci_modern_dev",
    "virtio_pci_legacy_dev",
    "virtio_pci",
    "virtio_blk",
    "scsi_common",
    "scsi_mod",
    "sd_mod",
    "virtio_scsi",
    "vmw_pvscsi",
]
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin HOME=/run AWS_EC2_METADATA_DISABLED=true
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
for module in {" ".join(MODULES)}; do insmod /modules/$module.ko; done
ip link set lo up
systemd-udevd --daemon --resolve-names=never
stty -echo
echo READY
while read -r line; do eval "$line"; echo "<done $?>"; done
"""


def build(root: Path, programs: list[Path], scratch: Path) -> Path:
    tree = scratch / "initramfs"
    for folder in ("bin", "dev", "proc", "sys", "run", "tmp", "modules", "lib/udev/rules.d"):
        (tree / folder).mkdir(parents=True)
    for name in ("bin/busybox", "bin/udevadm", "lib/udev/scsi_id"):
        shutil.copy(root / name, tree / name)
    shutil.copy(root / "lib/udev/rules.d/60-persistent-storage.rules", tree / "lib/udev/rules.d")
    (tree / "bin/systemd-udevd").symlink_to("udevadm")
    for module in MODULES:
        shutil.copy(next((root / "lib/modules").rglob(f"{module}.ko")), tree / "modules")
    for program in programs:
        output("strip", "-o", tree / "bin" / program.name, program)
    for program in [tree / "bin/udevadm", tree / "lib/udev/scsi_id", *programs]:
        listed = subprocess.check_output(["ldd", program], env=environment(root), text=True)
        for library in re.findall(r"(/\S+) \(0x", listed):
            copy = tree / library.removeprefix(str(root)).lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)

    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = scratch / "initramfs.cpio"
    with archive.open("wb") as file:
        pack = [str(root / "bin/busybox"), "cpio", "-o", "-H", "newc"]
        subprocess.run(pack, cwd=tree, input=names.encode(), stdout=file, check=True)
    return archive
