"""diskmoor as our chart installs it, and the pods that lead."""

import json
from pathlib import Path
from typing import Any

import images
import kube
from commands import run
from folders import CHART
from kube import Kube, Object

NAME = NAMESPACE = "diskmoor"
FAILOVER_LEASE = "diskmoor-failover"
ATTACHER_LEASE = "external-attacher-leader-cinder-csi-openstack-org"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
# Every kind of object that the chart makes with the lab's values.
KINDS = "deployments,pods,poddisruptionbudgets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"


class Release:
    def __init__(self, api: Kube, helm: Path, cloud_conf: str, cinder: bool) -> None:
        self._api = api
        self._helm = helm
        self.has_csi = not cinder
        api.apply("credentials.yaml", cloud_conf=json.dumps(cloud_conf))
        if cinder:
            api.apply("cinder.yaml")
        attacher = {"repository": f"{images.REPOSITORY}/csi-attacher", "tag": images.TAG}
        values = {
            "provider": "openstack",
            "credentials": {"secretName": "cloud-config"},
            "failover": {"enforce": True},
            "csi": {"enabled": not cinder, "attacher": {"image": attacher}},
        }
        self._run("install", CHART, "--values", "-", stdin=json.dumps(values))

    def upgrade(self, values: dict[str, Any]) -> None:
        self._run("upgrade", CHART, "--reuse-values", "--values", "-", stdin=json.dumps(values))

    def uninstall(self) -> None:
        self._run("uninstall")

    def objects(self) -> list[str]:
        """The release's objects that exist, in any namespace."""
        listed = run("kubectl", "get", KINDS, "--all-namespaces", "--output=name").split()
        return [name for name in listed if name.split("/")[1].startswith(NAME)]

    def pods(self) -> list[Object]:
        return self._api.items(kube.pods(NAMESPACE))

    def is_rolled_out(self) -> bool:
        """Whether every pod is of the latest version and Ready."""
        deployments = self._api.items(DEPLOYMENTS)
        for deployment in deployments:
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            if status.get("observedGeneration") != deployment["metadata"]["generation"]:
                return False
            if not status.get("replicas") == status.get("updatedReplicas") == wanted:
                return False
        ready = [kube.is_ready(pod) for pod in self.pods()]
        return all(ready) and len(ready) == sum(it["spec"]["replicas"] for it in deployments)

    def leader(self, lease: str) -> str | None:
        """The Node of the Ready pod that holds `lease`."""
        found = self._api.find(f"{kube.leases(NAMESPACE)}/{lease}")
        holder = (found["spec"].get("holderIdentity") or "") if found else ""
        leaders = (pod for pod in self.pods() if pod["metadata"]["name"] == holder.split("_")[0])
        return next((pod["spec"]["nodeName"] for pod in leaders if kube.is_ready(pod)), None)

    def _run(self, verb: str, *arguments: object, stdin: str = "") -> None:
        run(self._helm, verb, NAME, *arguments, "--namespace", NAMESPACE, stdin=stdin)
