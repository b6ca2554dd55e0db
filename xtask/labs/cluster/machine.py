"""A Node's machine: containerd and a kubelet in namespaces of their own."""

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import cgroups
import images
from commands import run, spawn
from folders import SOURCE, Folders
from network import Port

DEVICES = ["null", "zero", "full", "random", "urandom", "tty"]
UNSHARE = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--mount-proc"]
JOIN_CGROUPS = 'set -e; for group in $CGROUPS; do echo $$ >"$group/cgroup.procs"; done; exec "$@"'

# These suit the sandbox. None of them changes a timing.
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failCgroupV1": False,
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/flexvolume",
}

CONTAINERD = """version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "/var/lib/networks"
bin_dir = "{runtime}/usr/lib/cni"
"""


@dataclass(frozen=True)
class Software:
    """What every machine is set up with."""

    archives: list[Path]
    # Seconds between the kubelet's looks at its Node's status, if not the default.
    status_period: int | None

    def kubelet_config(self, instance: str) -> dict[str, object]:
        config = {**KUBELET, "providerID": f"openstack:///{instance}"}
        if self.status_period:
            config["nodeStatusUpdateFrequency"] = f"{self.status_period}s"
            # Left out, this would follow the other, and an unchanged status would be sent as often.
            config["nodeStatusReportFrequency"] = "5m"
        return config


class Machine:
    """Its own disk is a folder that outlasts a power cut."""

    def __init__(self, folders: Folders, number: int, instance: str, software: Software) -> None:
        self.name = f"node-{number}"
        self.instance = instance
        self.port = Port(self.name, number)
        self._folders = folders
        self._archives = software.archives
        self._home = folders.state / self.name
        self._logs = folders.log / self.name
        self._process: subprocess.Popen[bytes] | None = None
        self._cgroups: list[Path] = []
        self.devices = self._home / "dev"
        self.sysfs = self._home / "lib/sysfs"

        for folder in ("dev/pts", "dev/shm", "lib/networks"):
            (self._home / folder).mkdir(parents=True)
        for folder in ("block", "class/dmi/id"):
            (self.sysfs / folder).mkdir(parents=True)
        self._logs.mkdir()
        run("cp", "--archive", *(f"/dev/{name}" for name in DEVICES), self.devices)
        (self.devices / "fd").symlink_to("/proc/self/fd")
        (self.devices / "ptmx").symlink_to("pts/ptmx")
        # The kubelet insists on a kernel log, and has no business with the real machine's.
        (self.devices / "kmsg").symlink_to("null")
        files = {
            "sysfs/class/dmi/id/product_name": "OpenStack Nova",
            "sysfs/class/dmi/id/product_uuid": instance,
            "kubelet.json": json.dumps(software.kubelet_config(instance)),
            "containerd.toml": CONTAINERD.format(pause=images.PAUSE, runtime=folders.runtime),
            "networks/pods.conf": json.dumps(self.port.pod_network()),
        }
        for name, text in files.items():
            (self._home / "lib" / name).write_text(text)

    @property
    def is_on(self) -> bool:
        return self._process is not None

    @property
    def has_crashed(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def boot(self) -> None:
        self._cgroups = cgroups.create(self._folders, self.name)
        self.port.connect()
        runtime = self._folders.runtime
        env = {
            "PATH": f"{runtime}/usr/bin:{runtime}/usr/sbin:{os.environ['PATH']}",
            "KUBECONFIG": os.environ["KUBECONFIG"],
            "CGROUPS": " ".join(map(str, self._cgroups)),
            "HOME": str(self._home),
            "LOGS": str(self._logs),
            "NODE": self.name,
            "ADDRESS": self.port.address,
            "NEXT_TAG": images.NEXT_TAG,
        }
        self._process = spawn(
            self._logs / "boot.log",
            *["nsenter", f"--net={self.port.namespace}"],
            *[*UNSHARE, "--fork", "--kill-child"],
            # A cgroup namespace starts at the cgroups that its first process is in.
            *["sh", "-c", JOIN_CGROUPS, "sh", "unshare", "--cgroup"],
            *["bash", SOURCE / "boot.sh", *self._archives],
            env=env,
        )

    def kill(self) -> None:
        """Ends every process at once, and returns when they are gone."""
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            cgroups.remove(self._folders, self.name)

    def hang_kubelet(self) -> None:
        os.kill(self._kubelet(), signal.SIGSTOP)

    def resume_kubelet(self) -> None:
        os.kill(self._kubelet(), signal.SIGCONT)

    def mount_point(self, device: int) -> Path | None:
        """Where the lab can reach the file system that the Node has mounted from `device`."""
        if not self._process:
            return None
        process = Path(f"/proc/{self._process.pid}")
        for line in (process / "mountinfo").read_text().splitlines():
            _, _, number, _, path, *_ = line.split()
            if number == f"{os.major(device)}:{os.minor(device)}":
                return process / f"root{path}"
        return None

    def _kubelet(self) -> int:
        # The kubelet writes no PID file, and its own PID is of another namespace.
        members = ",".join(map(str, cgroups.processes(self._cgroups[0])))
        listed = map(str.split, run("ps", "-o", "pid=,comm=", "-p", members).splitlines())
        return next(int(pid) for pid, name, *_ in listed if name == "kubelet")
