#!/usr/bin/python3
"""A real OpenStack (Debian 12's Zed packages) on 127.0.0.1, with fake hypervisor and storage."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from cloud import Cloud, lose_host

PACKAGES = [
    "python3-keystone",
    "python3-nova",
    "python3-cinder",
    "python3-placement",
    "python3-glance",
    "python3-pymysql",
    "mariadb-server",
    "rabbitmq-server",
]


def missing_packages() -> list[str]:
    """Returns the packages that dpkg does not show as installed."""
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *PACKAGES]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    except FileNotFoundError:
        sys.exit("the OpenStack lab needs Debian 12, and this machine has no dpkg")
    return [name for name in PACKAGES if f"{name} installed" not in lines.splitlines()]


def install() -> None:
    """Installs the packages, and keeps dpkg from starting their system services."""
    if os.geteuid() != 0:
        sys.exit("installing needs root")
    policy = Path("/usr/sbin/policy-rc.d")
    ours = not policy.exists()
    if ours:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
    try:
        apt = ["apt-get", "-q", "-o", "DPkg::Lock::Timeout=600"]
        env = dict(os.environ, DEBIAN_FRONTEND="noninteractive")
        for step in (["update"], ["install", "-y", "--no-install-recommends", *PACKAGES]):
            subprocess.run([*apt, *step], env=env, check=True)
    finally:
        if ours:
            policy.unlink()


def run(root: Path) -> None:
    """Runs a new cloud in `root` until a signal arrives or a service ends."""
    if root.exists() and any(root.iterdir()):
        sys.exit(f"{root} is not empty")
    root.mkdir(parents=True, exist_ok=True)
    root.chmod(0o700)  # It holds passwords.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    cloud = Cloud(root)
    try:
        cloud.start()
        cloud.processes.watch()
    finally:
        cloud.processes.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("missing", help="print the Debian packages that are not installed")
    commands.add_parser("install", help="install them, as root; starts nothing")
    running = commands.add_parser("run", help="run a new cloud; DIR/lab.json appears when ready")
    losing = commands.add_parser("lose-host", help="move a server to a host that never reports")
    for command in (running, losing):
        command.add_argument("dir", metavar="DIR", type=Path)
    losing.add_argument("server", metavar="SERVER")
    args = parser.parse_args()
    match args.command:
        case "missing":
            print(" ".join(missing_packages()))
        case "install":
            install()
        case "run":
            run(args.dir.resolve())
        case "lose-host":
            lose_host(args.dir.resolve(), args.server)


if __name__ == "__main__":
    main()
