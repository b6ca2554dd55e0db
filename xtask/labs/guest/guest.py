"""One running guest: its shell on the serial port, and QEMU's monitor. It has no network card."""

import json
import re
import socket
import subprocess
from pathlib import Path
from typing import Any

from packages import environment

# Emulation is slow, and the machine may be busy. Nothing here measures time.
PATIENCE = 300


class Guest:
    def __init__(self, root: Path, initramfs: Path, firmware: list[str]) -> None:
        self._console, console = socket.socketpair()
        monitor, their_monitor = socket.socketpair()
        command = [
            str(root / "usr/bin/qemu-system-x86_64"),
            *("-L", f"{root}/usr/share/qemu", "-L", f"{root}/usr/share/seabios"),
            *("-accel", "tcg", "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none"),
            *("-kernel", str(next(root.glob("boot/vmlinuz-*"))), "-initrd", str(initramfs)),
            *("-append", "console=ttyS0 loglevel=1 panic=-1", "-no-reboot"),
            *("-chardev", f"socket,id=console,fd={console.fileno()}", "-serial", "chardev:console"),
            *("-chardev", f"socket,id=monitor,fd={their_monitor.fileno()}"),
            *("-mon", "monitor,mode=control"),
            *("-device", "virtio-scsi-pci,id=scsi", "-device", "pvscsi,id=pvscsi"),
            *firmware,
        ]
        with console, their_monitor:
            passed = [console.fileno(), their_monitor.fileno()]
            self._qemu = subprocess.Popen(command, env=environment(root), pass_fds=passed)
        self._console.settimeout(PATIENCE)
        monitor.settimeout(PATIENCE)
        with monitor:
            self._monitor = monitor.makefile("rw")
        self._plugged = 0

    def await_boot(self) -> None:
        self._ask("qmp_capabilities")
        self._read_until("READY")

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self._console.close()
        self._monitor.close()

    def begin(self, line: str) -> None:
        self._console.sendall(f"{line}\n".encode())

    def finish(self) -> tuple[int, str]:
        """The status and the output of the line that was begun."""
        found = self._read_until(r"(?s)(.*)<done (\d+)>")
        return int(found[2]), found[1].replace("\r", "").strip()

    def run(self, line: str) -> str:
        self.begin(line)
        status, text = self.finish()
        if status != 0:
            raise AssertionError(f"`{line}` ended with {status}: {text}")
        return text

    def plug(self, driver: str, content: Path, **properties: Any) -> str:
        """Hot-plugs a disk, and gives the name by which to unplug it."""
        self._plugged += 1
        name = f"disk{self._plugged}"
        self._ask("blockdev-add", driver="file", filename=str(content), **{"node-name": name})
        self._ask("device_add", driver=driver, id=name, drive=name, **properties)
        return name

    def unplug(self, name: str) -> None:
        self._ask("device_del", id=name)

    def _ask(self, command: str, **arguments: Any) -> None:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor)
        self._monitor.flush()
        while "return" not in (answer := json.loads(self._monitor.readline())):
            if "error" in answer:
                raise RuntimeError(f"QEMU refused {command}: {answer['error']}")

    def _read_until(self, pattern: str) -> re.Match[str]:
        text = ""
        while not (found := re.search(pattern, text)):
            more = self._console.recv(65536)
            if not more:
                raise RuntimeError(f"the guest has stopped. Its last words:\n{text}")
            text += more.decode(errors="replace")
        return found
