"""The whole cluster, and the steps that the cases and the benchmark share."""

from dataclasses import dataclass
from pathlib import Path

import images
import kube
import network
from cloud import Cloud
from commands import run, wait_for
from database import Database
from folders import Folders
from hypervisor import Hypervisor
from kube import Kube, Object
from machine import Software
from release import ATTACHER_LEASE, FAILOVER_LEASE, NAMESPACE, Release

FENCE_AFTER = 30


@dataclass(frozen=True)
class Parts:
    """What is tested."""

    program: Path
    image: Path
    node_agent: Path
    helm: Path
    cinder: bool
    status_period: int | None


class Cluster:
    def __init__(self, folders: Folders, parts: Parts) -> None:
        self._folders = folders
        self._fences = False
        network.create()
        self.cloud = Cloud(folders, parts.program)
        self.api = Kube(folders)
        archives = images.pack_all(folders, parts.image, parts.node_agent, parts.cinder)
        self.hypervisor = Hypervisor(folders, self.cloud, Software(archives, parts.status_period))
        # The Nodes that belong in the cluster, running or not, and the machine that may join it.
        *self.members, self.spare = self.hypervisor.machines
        self.api.apply("node-plugin.yaml")
        self.release = Release(self.api, parts.helm, self.cloud.cloud_conf(), parts.cinder)
        self.database = Database(self.api, self.hypervisor, "db", self.cloud.disks[0])

    def node(self, name: str) -> Object:
        return self.api.get(f"{kube.NODES}/{name}")

    def is_out(self, name: str) -> bool:
        return kube.OUT_OF_SERVICE in kube.taints(self.node(name))

    def stopped(self) -> list[str]:
        return [name for name in self.members if not self.hypervisor.machines[name].is_on]

    def power_off(self, name: str) -> None:
        self.cloud.stop(self.hypervisor.machines[name].instance)
        self.hypervisor.follow()

    def power_on(self, name: str) -> None:
        self.cloud.start(self.hypervisor.machines[name].instance)
        self.hypervisor.follow()

    def await_in_service(self, name: str) -> None:
        """Waits until the Node is Ready with no taint, and its node plugin has registered."""

        def is_in_service() -> bool:
            node = self.api.find(f"{kube.NODES}/{name}")
            drivers = self.api.find(f"/apis/storage.k8s.io/v1/csinodes/{name}")
            return bool(
                node
                and kube.is_ready(node)
                and not kube.taints(node)
                and drivers
                and drivers["spec"]["drivers"]
            )

        wait_for(f"{name} to be in service", is_in_service)

    def await_protection(self, name: str) -> None:
        """Waits until the controller has seen the Node's instance, and so would believe "gone"."""
        wait_for(
            f"the controller to note the instance of {name}",
            lambda: "diskmoor.io/instance" in self.node(name)["metadata"].get("annotations", {}),
        )

    def settle(self) -> None:
        """Brings the cluster to three healthy Nodes, with every pod running."""
        for name in self.stopped():
            self.power_on(name)
        for name in self.members:
            self.await_in_service(name)
        wait_for("the release's pods", self.release.is_rolled_out)
        for name in self.members:
            self.await_protection(name)
        self.database.await_records()

    def publishes(self, disk: str) -> int:
        """How often the pods that the release has now have published `disk`."""
        uids = [pod["metadata"]["uid"] for pod in self.release.pods()]
        logs = (log for uid in uids for log in self._folders.log.glob(f"*/pods/*_{uid}/*/*.log"))
        return sum(log.read_text().count(f" published volume={disk}") for log in logs)

    def turn_fencing_on(self) -> None:
        if not self._fences:
            fencing = {"after": f"{FENCE_AFTER}s", "restart": True}
            self.release.upgrade({"failover": {"fencing": fencing}})
            self._fences = True
        self.settle()

    def await_return_from_fence(self, name: str) -> None:
        wait_for(
            f"{name} to count as fenced no longer",
            lambda: "diskmoor.io/fence" not in self.node(name)["metadata"]["annotations"],
        )

    def leader(self, lease: str) -> str:
        return wait_for(f"a leader of {lease}", lambda: self.release.leader(lease))

    def place_away_from_leaders(self) -> str:
        """Puts the database on a Node that leads nothing, and names that Node."""
        leaders = {self.leader(FAILOVER_LEASE), self.leader(ATTACHER_LEASE)}
        name = next(it for it in [self.database.node(), *self.members] if it not in leaders)
        self.database.move_to(name)
        return name

    def place_beside(self, lease: str) -> str:
        name = self.leader(lease)
        self.database.move_to(name)
        return name

    def events(self, reason: str) -> dict[str, str]:
        """The controller's Events with `reason`: the name of the object, by the Event's UID."""
        selector = f"source=diskmoor-failover,reason={reason}"
        found = self.api.items(f"/api/v1/events?fieldSelector={selector}")
        return {event["metadata"]["uid"]: event["involvedObject"]["name"] for event in found}

    def describe(self) -> None:
        """Saves what would explain a failure."""
        kinds = "nodes,pods,volumeattachments,leases,events"
        for output in ("wide", "yaml"):
            listing = run("kubectl", "get", kinds, "--all-namespaces", f"--output={output}")
            (self._folders.log / f"cluster.{output}").write_text(listing)
        print(run("kubectl", "get", "nodes,pods,volumeattachments", "-A", "--output=wide"))
        for log in sorted(self._folders.log.glob(f"*/pods/{NAMESPACE}_*/*/*.log")):
            print(f"The end of {log}:", *log.read_text().splitlines()[-10:], sep="\n  ")
