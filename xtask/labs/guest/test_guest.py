"""Hot-plugs disks into a real guest. Each disk holds its own name, which shows what was found."""

import json
import os
import shlex
import sys
import tempfile
import unittest
import uuid
from pathlib import Path
from typing import Any

import initramfs
import packages
from guest import Guest

UNIT = Path(__file__).parents[3] / "deploy/systemd/diskmoor-attach@.service"
# The first instance and the first free disk of the simulator's AWS.
INSTANCE = "i-0d15c000000000001"
VOLUME = "vol0d15c000000000003"
SCENARIO = "{version: 1, instances: [{}], disks: [{tags: {diskmoor: orders}}]}"
SERVER = "0b7e5d1c-42aa-4c6f-9d10-5f3e8a7b6c21"


class Lab(unittest.TestCase):
    """Boots one guest for all of a class's tests."""

    firmware: tuple[str, ...]
    programs: tuple[str, ...] = ("GUEST_AGENT",)
    guest: Guest
    scratch: Path

    @classmethod
    def setUpClass(cls) -> None:
        work = Path(os.environ["GUEST_WORK"])
        root = packages.unpack(work)
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir=work)))
        programs = [Path(os.environ[name]) for name in cls.programs]
        cls.guest = Guest(root, initramfs.build(root, programs, cls.scratch), list(cls.firmware))
        cls.addClassCleanup(cls.guest.close)
        cls.guest.await_boot()

    def plug(self, name: str, driver: str, **properties: Any) -> str:
        file = self.scratch / name
        file.write_bytes(f"{name}\n".encode().ljust(1 << 20, b"\0"))
        return self.guest.plug(driver, file, **properties)

    def name_on(self, device: str) -> str:
        return self.guest.run(f"head -n 1 {device}")

    def await_file(self, path: str, test: str = "-e") -> None:
        self.guest.run(f"until [ {test} {path} ]; do sleep 0.1; done")


def waiting(serial: str, *paths: str, seconds: int = 120) -> str:
    attachment = json.dumps({"serial": serial, "device_paths": paths})
    return f"node_agent / {shlex.quote(attachment)} {seconds}"


def virtio_link(volume: str) -> str:
    return f"/dev/disk/by-id/virtio-{volume[:20]}"


class Devices(Lab):
    firmware = ("-smbios", "type=1,product=OpenStack Nova", "-uuid", SERVER)

    def expect(self, name: str, serial: str, *paths: str) -> str:
        device = self.guest.run(waiting(serial, *paths))
        self.assertEqual(self.name_on(device), name)
        return device

    def test_dmi_names_a_nova_server(self) -> None:
        self.assertEqual(self.guest.run("node_agent /"), f"openstack:///{SERVER}")

    def test_a_cinder_volume_on_virtio_is_awaited(self) -> None:
        volume = str(uuid.uuid4())
        self.guest.begin(waiting(volume))
        self.plug("cinder-virtio", "virtio-blk-pci", serial=volume)
        status, device = self.guest.finish()
        self.assertEqual((status, self.name_on(device)), (0, "cinder-virtio"))

    def test_a_cinder_volume_on_scsi(self) -> None:
        volume = str(uuid.uuid4())
        self.plug("cinder-scsi", "scsi-hd", bus="scsi.0", serial=volume)
        self.expect("cinder-scsi", volume)

    def test_an_ebs_volume_on_nvme_that_has_no_link(self) -> None:
        link = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol0123456789abcdef0"
        self.plug("ebs-neighbour", "nvme", serial="vol0123456789abcdef1")
        self.plug("ebs", "nvme", serial="vol0123456789abcdef0")
        self.expect("ebs", "vol0123456789abcdef0", link)
        self.guest.run(f"[ ! -e {link} ]")

    def test_a_persistent_disk_whose_name_begins_like_another(self) -> None:
        google = {"bus": "scsi.0", "vendor": "Google", "product": "PersistentDisk"}
        for name in ("orders-production-db", "orders-production-db-2"):
            self.plug(name, "scsi-hd", device_id=name, **google)
            self.expect(name, name)

    def test_a_vsphere_disk_on_its_own_controller(self) -> None:
        digits = "6000c290a11365437d137363c08fe61d"
        self.plug("vmdk", "scsi-hd", bus="pvscsi.0", vendor="VMware", serial=digits)
        self.guest.run("for host in /sys/class/scsi_host/*; do echo '- - -' >$host/scan; done")
        self.expect("vmdk", digits)

    def test_a_stale_link_to_a_reused_name_is_not_believed(self) -> None:
        old, new = str(uuid.uuid4()), str(uuid.uuid4())
        plugged = self.plug("old", "virtio-blk-pci", serial=old)
        first = self.expect("old", old)
        self.await_file(virtio_link(old))
        self.guest.run("udevadm control --stop-exec-queue")
        self.addCleanup(self.guest.run, "udevadm control --start-exec-queue")
        self.guest.unplug(plugged)
        self.await_file(first, "! -e")
        self.plug("new", "virtio-blk-pci", serial=new)
        self.assertEqual(self.expect("new", new, virtio_link(new)), first, "the name is reused")
        self.assertEqual(self.name_on(virtio_link(old)), "new", "the link leads to the wrong disk")

        self.guest.begin(waiting(old, virtio_link(old), first, seconds=1))
        self.assertEqual(self.guest.finish()[0], 1)
        self.plug("old-again", "virtio-blk-pci", serial=old)
        self.assertNotEqual(self.expect("old-again", old, virtio_link(old), first), first)

    def test_a_disk_that_never_appears_is_an_error_that_lists_the_others(self) -> None:
        self.plug("bystander", "virtio-blk-pci", serial="bystander")
        self.expect("bystander", "bystander")
        self.guest.begin(waiting("absent", seconds=1))
        status, text = self.guest.finish()
        self.assertEqual(status, 1)
        self.assertRegex(text, r"no device for the serial number absent .*vd. \(bystander\)")

    def test_two_disks_with_one_serial_are_refused(self) -> None:
        for name in ("twin-a", "twin-b"):
            self.plug(name, "scsi-hd", bus="scsi.0", serial="twin", device_id=name)
            self.expect(name, name)
        self.guest.begin(waiting("twin", seconds=0))
        self.assertIn("several devices claim to be it", self.guest.finish()[1])


class Program(Lab):
    """The program itself, against a simulator on the guest's own loopback."""

    firmware = ("-smbios", "type=1,manufacturer=Amazon EC2", "-smbios", f"type=2,asset={INSTANCE}")
    programs = ("GUEST_PROGRAM",)

    def test_the_units_command_attaches_a_tagged_disk_and_links_its_device(self) -> None:
        self.assertEqual(self.guest.run("diskmoor self"), INSTANCE)
        self.guest.run(f"echo '{SCENARIO}' >/run/scenario.yaml")
        self.guest.run("diskmoor sim --provider aws /run/scenario.yaml >/run/sim.env 2>/run/log &")
        self.guest.run("until grep -q DISKMOOR_SIM_AWS /run/sim.env; do sleep 0.1; done")
        # The guest has no systemd, so the line is expanded here as systemd would.
        start = next(it for it in UNIT.read_text().splitlines() if it.startswith("ExecStart="))
        start = start.removeprefix("ExecStart=").replace("$$", "$").replace("%i", "orders")
        self.guest.begin(f". /run/sim.env; RUNTIME_DIRECTORY=/run {start} 2>/run/log")
        self.plug("orders", "nvme", serial=VOLUME)
        self.assertEqual(self.guest.finish(), (0, "/dev/nvme0n1"))
        self.assertEqual(self.name_on("/run/device"), "orders")

        attach = f"diskmoor attach {INSTANCE} tag:diskmoor=orders --wait-device --json"
        answer = json.loads(self.guest.run(f"{attach} 2>/run/log"))
        self.assertEqual((answer["device"], answer["evidence"]), ("/dev/nvme0n1", "serial"))


if __name__ == "__main__":
    if reason := packages.obstacle():
        sys.exit(reason)
    unittest.main()
