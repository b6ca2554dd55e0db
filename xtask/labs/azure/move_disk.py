"""Moves a disk and stops and starts a VM with Azure's own client, and prints what it saw as JSON.

Usage: move_disk.py action|list FIRST_VM SECOND_VM DISK

The three are resource IDs. The endpoint and the token come from the variables that
`diskmoor sim` prints, and the certificate authority from REQUESTS_CA_BUNDLE.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError
from azure.mgmt.compute import ComputeManagementClient, models

POLL_SECONDS = 0.05


class FixedToken:
    """A credential that never signs in."""

    def get_token(self, *_scopes: str, **_options: Any) -> AccessToken:
        token = Path(os.environ["AZURE_ACCESS_TOKEN_FILE"]).read_text().strip()
        return AccessToken(token, int(time.time()) + 3600)


class Machine:
    """A standalone VM, or a member of a Uniform scale set."""

    def __init__(self, client: ComputeManagementClient, resource_id: str) -> None:
        segments = resource_id.split("/")
        # The group, then the VM's name, or else the set's name and the member's number.
        self.address = [segments[4], *segments[8::2]]
        self.is_member = len(self.address) == 3
        self.api: Any = (
            client.virtual_machine_scale_set_vms if self.is_member else client.virtual_machines
        )

    def read(self) -> Any:
        return self.api.get(*self.address, expand="instanceView")

    def statuses(self) -> list[str]:
        return [status.code for status in self.read().instance_view.statuses]

    def siblings(self) -> list[Any]:
        return list(self.api.list(*self.address[:-1]))

    def act(self, request: models.AttachDetachDataDisksRequest) -> None:
        self.api.begin_attach_detach_data_disks(*self.address, request).result()

    def write_list(self, disks: list[models.DataDisk], etag: str) -> None:
        kind = models.VirtualMachineScaleSetVM if self.is_member else models.VirtualMachineUpdate
        body = kind({"properties": {"storageProfile": {"dataDisks": disks}}})
        self.api.begin_update(*self.address, body, headers={"If-Match": etag}).result()


def attach_by_action(machine: Machine, disk: str) -> None:
    entry = models.DataDisksToAttach(disk_id=disk, lun=3, caching="ReadOnly")
    machine.act(models.AttachDetachDataDisksRequest(data_disks_to_attach=[entry]))


def detach_by_action(machine: Machine, disk: str) -> None:
    entry = models.DataDisksToDetach(disk_id=disk)
    machine.act(models.AttachDetachDataDisksRequest(data_disks_to_detach=[entry]))


def attach_by_list(machine: Machine, disk: str) -> None:
    vm = machine.read()
    managed = models.ManagedDiskParameters(id=disk)
    entry = models.DataDisk(lun=3, create_option="Attach", caching="ReadOnly", managed_disk=managed)
    machine.write_list([*vm.storage_profile.data_disks, entry], vm.etag)


def detach_by_list(machine: Machine, disk: str) -> None:
    vm = machine.read()
    disks = vm.storage_profile.data_disks
    machine.write_list([d for d in disks if d.managed_disk.id.lower() != disk.lower()], vm.etag)


def refusal(call: Callable[[], object]) -> str | None:
    try:
        call()
    except HttpResponseError as error:
        return f"{error.status_code} {error.error.code if error.error else ''}"
    return None


def main(route: str, first_id: str, second_id: str, disk_id: str) -> None:
    config = json.loads(Path(os.environ["AZURE_CREDENTIAL_FILE"]).read_text())
    client = ComputeManagementClient(
        FixedToken(),
        config["subscriptionId"],
        base_url=config["resourceManagerEndpoint"],
        polling_interval=POLL_SECONDS,
    )
    first, second = Machine(client, first_id), Machine(client, second_id)
    attach, detach = {
        "action": (attach_by_action, detach_by_action),
        "list": (attach_by_list, detach_by_list),
    }[route]

    def look() -> dict[str, Any]:
        disk = client.disks.get(disk_id.split("/")[4], disk_id.split("/")[-1])
        listed = {
            vm.name: [[d.name, d.lun, d.caching] for d in vm.storage_profile.data_disks]
            for vm in first.siblings()
        }
        holder = disk.managed_by and disk.managed_by.split("/")[-1]
        return {"listed": listed, "state": disk.disk_state, "holder": holder}

    seen: dict[str, Any] = {"statuses": first.statuses()}
    seen["tags"] = [
        [vm.tags for vm in first.siblings()],
        {disk.name: disk.tags for disk in client.disks.list() if disk.tags},
    ]
    attach(first, disk_id)
    seen["attached"] = look()
    seen["second attach"] = refusal(lambda: attach(second, disk_id))
    seen["stale list"] = refusal(lambda: first.write_list([], '"1"'))
    detach(first, disk_id)
    seen["detached"] = look()
    seen["missing disk"] = refusal(lambda: client.disks.get(first.address[0], "missing"))
    first.api.begin_power_off(*first.address, skip_shutdown=True).result()
    seen["powered off"] = first.statuses()
    first.api.begin_start(*first.address).result()
    seen["started"] = first.statuses()
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
