"""The benchmark: from a power-off, or a hang, to the first record that the pod syncs on another Node."""

import functools
import os
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import kube
from cluster import Cluster
from commands import wait_for
from ledger import Record
from release import ATTACHER_LEASE, FAILOVER_LEASE

TARGET = 20.0
# With fencing: 45 s, and the simulated cloud's stop, detach and attach of 1 s each.
HANG_TARGET = 48.0
# Kubelets renew their Lease, and look for news to put in their Node's status, this often.
KUBELET_PERIOD = 10.0
STOCK_LIMIT = 900
STEPS = ["tainted", "scheduled", "detached", "attached", "in use", "writing"]


@dataclass(frozen=True)
class Runs:
    ordinary: int
    on_each_leader: int
    hung: int
    stock: int


def run_benchmark(cluster: Cluster, runs: Runs) -> list[str]:
    """Prints every run, and returns the targets that were missed."""
    print(f"Seconds after the failure, on {os.cpu_count()} cores")
    print(f"{'':18}", *(f"{title:>9}" for title in ["phase", *STEPS, "load"]), flush=True)
    phases = [KUBELET_PERIOD * run / runs.ordinary for run in range(runs.ordinary)]
    totals = {
        "diskmoor": [
            _run(cluster, "diskmoor", cluster.place_away_from_leaders, it) for it in phases
        ]
    }
    for title, lease in {
        "failover's leader": FAILOVER_LEASE,
        "attacher's leader": ATTACHER_LEASE,
    }.items():
        place = functools.partial(cluster.place_beside, lease)
        totals[title] = [_run(cluster, title, place, 0) for _ in range(runs.on_each_leader)]
    totals["hung"] = [_run_hung(cluster) for _ in range(runs.hung)]
    if runs.stock:
        cluster.settle()
        cluster.release.upgrade({"failover": {"enabled": False}})
        totals["stock"] = [_run_stock(cluster) for _ in range(runs.stock)]

    for title, seconds in totals.items():
        if seconds:
            spread = f"{min(seconds):.1f} s to {max(seconds):.1f} s, median {statistics.median(seconds):.1f} s"
            print(f"{title}: {spread}, runs: {len(seconds)}")
    return [
        f"the worst {title} run took {max(totals[title]):.1f} s, and the target is {target:.0f} s"
        for title, target in {"diskmoor": TARGET, "hung": HANG_TARGET}.items()
        if max(totals[title], default=0) > target
    ]


def _run(cluster: Cluster, title: str, place: Callable[[], str], phase: float) -> float:
    cluster.settle()
    return _time_failover(cluster, title, place(), phase, cluster.power_off)


def _run_hung(cluster: Cluster) -> float:
    cluster.turn_fencing_on()
    node, machines = cluster.place_away_from_leaders(), cluster.hypervisor.machines
    seconds = _time_failover(cluster, "hung", node, 0, lambda it: machines[it].hang_kubelet())
    cluster.settle()
    cluster.await_return_from_fence(node)
    return seconds


def _run_stock(cluster: Cluster) -> float:
    """An operator cordons the Node and force-deletes the pod at the moment of the power-off."""
    cluster.settle()
    leader = cluster.leader(ATTACHER_LEASE)
    node = next(name for name in [cluster.database.node(), *cluster.members] if name != leader)
    cluster.database.move_to(node)

    def fail_and_intervene(node: str) -> None:
        cluster.power_off(node)
        cluster.api.cordon(node)
        cluster.api.delete(cluster.database.path, force=True)

    seconds = _time_failover(cluster, "stock", node, 0, fail_and_intervene)
    cluster.api.cordon(node, False)
    return seconds


def _time_failover(
    cluster: Cluster, title: str, node: str, phase: float, fail: Callable[[str], None]
) -> float:
    """Makes the Node fail `phase` seconds after it has renewed its Lease."""
    database, lease = cluster.database, f"{kube.leases('kube-node-lease')}/{node}"
    renewed = cluster.api.get(lease)["spec"]["renewTime"]
    wait_for(
        "a renewal", lambda: cluster.api.get(lease)["spec"]["renewTime"] != renewed, every=0.02
    )
    time.sleep(phase)
    since, start = len(database.records), time.monotonic()
    fail(node)

    reached: dict[str, float] = {}

    def first_record() -> Record | None:
        for step in _steps_done(cluster, node):
            reached.setdefault(step, time.monotonic() - start)
        return database.first_record_elsewhere(node, since)

    reached["writing"] = (
        wait_for("the pod to move", first_record, every=0.1, limit=STOCK_LIMIT).heard_at - start
    )
    database.check()
    row = [phase, *map(reached.get, STEPS), os.getloadavg()[0]]
    print(f"{title:18}", *(f"{'-':>9}" if it is None else f"{it:9.1f}" for it in row), flush=True)
    # A kubelet's periods count from its boot. Without this wait, every boot would come at the same
    # point of another kubelet's period, and all runs would be equally lucky or unlucky.
    time.sleep(random.uniform(0, KUBELET_PERIOD))
    return reached["writing"]


def _steps_done(cluster: Cluster, old: str) -> list[str]:
    nodes = {it["metadata"]["name"]: it for it in cluster.api.items(kube.NODES)}
    attachments = {it["spec"]["nodeName"]: it for it in cluster.api.items(kube.ATTACHMENTS)}
    pod = cluster.api.find(cluster.database.path)
    new = pod["spec"].get("nodeName", old) if pod else old
    done = {
        "tainted": kube.OUT_OF_SERVICE in kube.taints(nodes[old]),
        "scheduled": new != old,
        "detached": old not in attachments,
        "attached": new != old and new in attachments and attachments[new]["status"]["attached"],
        "in use": new != old and nodes[new]["status"].get("volumesInUse"),
    }
    return [step for step, is_done in done.items() if is_done]
