"""The lab's child processes."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

TIMEOUT = 600


class Processes:
    """Starts programs with a clean environment, each logging to `root/log/NAME.log`."""

    def __init__(self, root: Path, env: dict[str, str]) -> None:
        self.root = root
        self.env = env
        self.services: dict[str, subprocess.Popen[bytes]] = {}
        self.stopping = False

    def start(self, name: str, argv: Sequence[str], **env: str) -> None:
        """Starts a service, which must keep running."""
        self.services[name] = self._spawn(name, argv, env)

    def run(self, name: str, argv: Sequence[str]) -> None:
        """Runs a program to its end."""
        if self._spawn(name, argv, {}).wait(TIMEOUT) != 0:
            raise RuntimeError(f"{name} failed: see {self._log(name)}")

    def wait_for(self, what: str, ready: Callable[[], object]) -> None:
        """Waits until `ready` returns something true. An `OSError` from it means "not yet"."""
        deadline = time.monotonic() + TIMEOUT
        last: OSError | None = None
        while time.monotonic() < deadline:
            self._check()
            try:
                if ready():
                    return
            except OSError as error:
                last = error
            time.sleep(0.3)
        raise RuntimeError(f"timed out waiting for {what} ({last})")

    def watch(self) -> None:
        """Returns only by raising, when a service has ended."""
        while True:
            self._check()
            time.sleep(1)

    def kill(self) -> None:
        """Kills every descendant. The data is throwaway, so nothing is flushed."""
        self.stopping = True
        doomed = _descendants(os.getpid())
        # Stop them first, so that no parent respawns a worker.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in doomed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def _check(self) -> None:
        for name, child in list(self.services.items()):
            if child.poll() is not None:
                raise RuntimeError(f"{name} exited: see {self._log(name)}")

    def _log(self, name: str) -> Path:
        return self.root / "log" / f"{name}.log"

    def _spawn(
        self, name: str, argv: Sequence[str], env: dict[str, str]
    ) -> subprocess.Popen[bytes]:
        if self.stopping:
            raise RuntimeError("the lab is stopping")
        with self._log(name).open("ab") as log:
            return subprocess.Popen(
                argv,
                env={**self.env, **env},
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


def _descendants(ancestor: int) -> set[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rsplit(")", 1)[1].split()[1])
    family = {ancestor}
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    return family - {ancestor}
