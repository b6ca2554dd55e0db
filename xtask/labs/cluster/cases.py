"""The cases. They share one cluster, and each can also run alone."""

import time
from collections.abc import Callable

import images
import kube
from cluster import Cluster
from commands import Failure, require, wait_for
from database import Database
from release import FAILOVER_LEASE, NAME


class NewEvents:
    """The controller's Events with one reason, from now on."""

    def __init__(self, cluster: Cluster, reason: str) -> None:
        self._cluster = cluster
        self._reason = reason
        self._old = cluster.events(reason)

    def names(self) -> set[str]:
        return {
            name for uid, name in self._cluster.events(self._reason).items() if uid not in self._old
        }

    def await_on(self, name: str) -> None:
        wait_for(f"the Event {self._reason} on {name}", lambda: name in self.names())


def _fail_over(cluster: Cluster, node: str) -> str:
    """Cuts the power of the database's Node, and waits until the database runs elsewhere."""
    taken_out = NewEvents(cluster, "TakenOutOfService")
    since, start = len(cluster.database.records), time.monotonic()
    cluster.power_off(node)
    first = cluster.database.await_move(node, since)
    taken_out.await_on(node)
    require(taken_out.names() == {node}, f"these Nodes were taken out: {taken_out.names()}")
    require(cluster.is_out(node), f"{node} is off, and has lost its taint")
    return f"from {node} to {first.node} in {first.heard_at - start:.0f} s"


def _node_that_is_out(cluster: Cluster) -> str:
    if not cluster.stopped():
        power_off(cluster)
    return cluster.stopped()[0]


def _settled_publishes(cluster: Cluster, disk: str) -> int:
    """How often `disk` has been published, counted once the attacher has finished with it.

    The attacher repeats a publish at once if its cache still shows the volume as not attached, or
    if it compared its volumes with the cloud's while that publish was under way.
    """
    time.sleep(3)
    return cluster.publishes(disk)


def power_off(cluster: Cluster) -> str:
    cluster.settle()
    told = NewEvents(cluster, "NodeOutOfService")
    moved = _fail_over(cluster, cluster.place_away_from_leaders())
    told.await_on(cluster.database.pod()["metadata"]["name"])
    return moved


def node_returns(cluster: Cluster) -> str:
    node, database = _node_that_is_out(cluster), cluster.database
    returned = NewEvents(cluster, "ReturnedToService")
    before, since = database.incarnation(), len(database.records)
    cluster.settle()
    returned.await_on(node)
    require(database.incarnation() == before, "the Node's return disturbed the pod")
    require(all(it.node != node for it in database.records[since:]), f"the old pod wrote on {node}")
    database.move_to(node)
    return f"{node} lost its taint, and took the pod again"


def hung_kubelet(cluster: Cluster) -> str:
    cluster.settle()
    database = cluster.database
    node, before = database.node(), database.incarnation()
    held, taken_out = NewEvents(cluster, "InstanceNotOff"), NewEvents(cluster, "TakenOutOfService")
    machine = cluster.hypervisor.machines[node]
    machine.hang_kubelet()
    held.await_on(node)
    wait_for(
        f"Kubernetes to give up on {node}",
        lambda: "node.kubernetes.io/unreachable" in kube.taints(cluster.node(node)),
    )
    # Long enough for the controller to ask the cloud again about the Node as it is now.
    since = len(database.records)
    wait_for("the pod to go on writing", lambda: len(database.records) >= since + 200)
    require(not taken_out.names() and not cluster.is_out(node), "a running machine was taken out")
    machine.resume_kubelet()
    cluster.settle()
    require(database.incarnation() == before, "the pod of the hung kubelet was disturbed")
    return f"{node} was left alone, and its pod never stopped"


def leader_dies(cluster: Cluster) -> str:
    cluster.settle()
    node = cluster.place_beside(FAILOVER_LEASE)
    require(cluster.leader(FAILOVER_LEASE) == node, "the lead moved before its Node died")
    moved = _fail_over(cluster, node)
    require(cluster.leader(FAILOVER_LEASE) != node, "the dead replica still leads")
    return moved


def upgrade(cluster: Cluster) -> str:
    """In the middle of an outage, so that the new pods must finish what the old ones began."""
    node, release = _node_that_is_out(cluster), cluster.release
    before = cluster.database.incarnation()
    release.upgrade({"image": {"tag": images.NEXT_TAG}})
    wait_for("the new pods", release.is_rolled_out)
    used = {it["image"] for pod in release.pods() for it in pod["spec"]["containers"]}
    ours = {image for image in used if image.startswith(f"{NAME}:")}
    require(ours == {f"{NAME}:{images.NEXT_TAG}"}, f"the pods run {ours}")
    cluster.leader(FAILOVER_LEASE)
    require(cluster.is_out(node), f"{node} is off, and lost its taint in the upgrade")
    returned = NewEvents(cluster, "ReturnedToService")
    cluster.settle()
    returned.await_on(node)
    require(cluster.database.incarnation() == before, "the upgrade disturbed the pod")
    return f"the new pods returned {node}, which the old ones took out"


def deleted_vm(cluster: Cluster) -> str:
    """The Node goes with its machine, as when an autoscaler or Cluster API replaces one."""
    cluster.settle()
    node = cluster.place_away_from_leaders()
    created, deleted = NewEvents(cluster, "StandInCreated"), NewEvents(cluster, "StandInDeleted")
    since, start = len(cluster.database.records), time.monotonic()
    cluster.cloud.delete(cluster.hypervisor.machines[node].instance)
    cluster.hypervisor.follow()
    cluster.api.delete(f"{kube.NODES}/{node}")
    first = cluster.database.await_move(node, since)
    created.await_on(node)
    deleted.await_on(node)
    require(not cluster.api.find(f"{kube.NODES}/{node}"), f"the stand-in for {node} is still there")
    cluster.members[cluster.members.index(node)] = cluster.spare
    cluster.settle()
    return (
        f"from {node} to {first.node} in {first.heard_at - start:.0f} s, and {cluster.spare} joined"
    )


def repair(cluster: Cluster) -> str:
    """The upgrade also starts new pods, which have published neither volume."""
    cluster.release.upgrade({"csi": {"attacher": {"extraArgs": ["--reconcile-sync=2s"]}}})
    cluster.settle()
    node, disk = cluster.database.node(), cluster.cloud.disks[1]
    instance = cluster.hypervisor.machines[node].instance
    attachment = "/apis/storage.k8s.io/v1/volumeattachments/idle"
    cluster.api.apply("attachment.yaml", disk=disk, node=node)
    wait_for("the attach", lambda: cluster.api.get(attachment)["status"]["attached"])
    before, start = _settled_publishes(cluster, disk), time.monotonic()
    cluster.cloud.detach(instance, disk)
    wait_for("the repair", lambda: cluster.publishes(disk) > before)
    took = time.monotonic() - start
    require(disk in cluster.cloud.instances()[instance].disks, "the disk is not back")
    repaired = _settled_publishes(cluster, disk)
    # Time for the attacher to compare several times more.
    time.sleep(8)
    require(cluster.publishes(disk) == repaired, "the repaired volume was published again")
    require(not cluster.publishes(cluster.database.disk), "a healthy volume was published")
    for path in (attachment, "/api/v1/persistentvolumes/idle"):
        cluster.api.delete(path)
    wait_for("the detach", lambda: not cluster.api.find(attachment))
    return f"the attacher put a disk back within {took:.0f} s, and left the healthy one alone"


def control(cluster: Cluster) -> str:
    """Does both kinds of harm to a second database, to show that the checks notice them."""
    cluster.settle()
    api, hypervisor = cluster.api, cluster.hypervisor
    node = next(name for name in cluster.members if name != cluster.database.node())
    with api.only_on(node):
        victim = Database(api, hypervisor, "victim", cluster.cloud.disks[1], syncs=False)
        victim.await_records()
    require(not victim.lost_records() and not hypervisor.overlap(victim.disk), "harm came too soon")

    # The cordon keeps the pod's replacement off this Node. The taint below is not enough, since
    # the scheduler may hear of the new pod before it hears of the taint.
    api.cordon(node)
    # What a person might do about a hung kubelet, and the controller must not.
    hypervisor.machines[node].hang_kubelet()
    since = len(victim.records)
    api.patch(
        f"{kube.NODES}/{node}",
        {"spec": {"taints": [{"key": kube.OUT_OF_SERVICE, "effect": "NoSchedule"}]}},
    )
    api.delete(victim.path, force=True)
    victim.await_move(node, since)
    overlap, missing = hypervisor.overlap(victim.disk), victim.lost_records()
    require(node in overlap, "the disk was taken from a running Node, and the check did not notice")
    require(missing, "records that were never synced survived, so the lab cannot notice a loss")

    victim.remove()
    hypervisor.machines[node].resume_kubelet()
    api.patch(f"{kube.NODES}/{node}", {"spec": {"taints": []}})
    api.cordon(node, False)
    return f"the checks saw {len(missing)} records lost, and {' and '.join(overlap)} with one disk"


def cut_off(cluster: Cluster) -> str:
    """Every kubelet falls silent at once, and the database's is the last to return."""
    cluster.turn_fencing_on()
    database, machines = cluster.database, cluster.hypervisor.machines
    node, before = database.node(), database.incarnation()
    held, requested = NewEvents(cluster, "FenceLacksMajority"), NewEvents(cluster, "FenceRequested")
    for name in cluster.members:
        machines[name].hang_kubelet()
    held.await_on(node)
    for name in cluster.members:
        if name != node:
            machines[name].resume_kubelet()
    # Long enough for the other Leases to be renewed, and for the controller to see that.
    time.sleep(12)
    machines[node].resume_kubelet()
    cluster.settle()
    require(not requested.names(), f"these Nodes were fenced: {requested.names()}")
    require(database.incarnation() == before, "the pod was disturbed")
    return "nothing was powered off, during the outage or at its end"


def fence(cluster: Cluster) -> str:
    cluster.turn_fencing_on()
    database, node = cluster.database, cluster.place_away_from_leaders()
    fenced, restarted = NewEvents(cluster, "Fenced"), NewEvents(cluster, "Restarted")
    since, start = len(database.records), time.monotonic()
    cluster.hypervisor.machines[node].hang_kubelet()
    first = database.await_move(node, since)
    restarted.await_on(node)
    cluster.await_return_from_fence(node)
    cluster.settle()
    require(fenced.names() == {node}, f"these Nodes were fenced: {fenced.names()}")
    last = max(it.heard_at for it in database.records[since:] if it.node == node)
    require(last > start + 15, "the old pod did not go on writing, so the case proves nothing")
    require(last < first.heard_at, "the old pod wrote after the new one began")
    took = first.heard_at - start
    return f"from {node} to {first.node} in {took:.0f} s, and {node} was restarted"


def uninstall(cluster: Cluster) -> str:
    cluster.settle()
    before, objects = cluster.database.incarnation(), cluster.release.objects()
    require(objects, "the release has no objects to remove")
    cluster.release.uninstall()
    wait_for("the release's objects to go", lambda: not cluster.release.objects(), every=1)
    cluster.database.await_records()
    require(cluster.database.incarnation() == before, "the uninstall disturbed the pod")
    tainted = [name for name in cluster.members if kube.taints(cluster.node(name))]
    require(not tainted, f"these Nodes are left with a taint: {tainted}")
    return f"{len(objects)} objects went, and the pod kept its disk"


CASES: dict[str, Callable[[Cluster], str]] = {
    "power-off": power_off,
    "node-returns": node_returns,
    "hung-kubelet": hung_kubelet,
    "leader-dies": leader_dies,
    "upgrade": upgrade,
    "deleted-vm": deleted_vm,
    "repair": repair,
    "control": control,
    "cut-off": cut_off,
    "fence": fence,
    "uninstall": uninstall,
}


def run_cases(cluster: Cluster, names: list[str]) -> None:
    """Runs the named cases, or all of them, and stops at the first that fails."""
    for name, case in CASES.items():
        if names and name not in names:
            continue
        print(f"{name} ... ", end="", flush=True)
        if case is repair and not cluster.release.has_csi:
            print("skipped: it is about `diskmoor csi`", flush=True)
            continue
        start = time.monotonic()
        try:
            outcome = case(cluster)
            cluster.database.check()
        except Failure as failure:
            raise Failure(f"case {name}: {failure}") from None
        kept = len(cluster.database.records)
        print(
            f"ok: {outcome} ({time.monotonic() - start:.0f} s, {kept} records so far)", flush=True
        )
