"""nova-compute on the fake hypervisor, steered by files in the folder `LAB_STEER`.

While a file is there:

  SERVER.hold          attaches, detaches, starts and stops do not finish
  SERVER.fail          they fail on the host
  SERVER.hold-power    starts and stops do not finish
  SERVER.free-power    `hold` and `fail` leave starts and stops alone
  SERVER.full          the server has no room for another disk
  VOLUME.hold          its detach does not finish
  RECORD.unreachable   Nova cannot reach Cinder to delete that attachment record
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# First, since it patches the standard library for eventlet.
import nova.cmd.compute
from nova import exception
from nova.virt.fake import FakeDriver
from nova.volume import cinder

STEER = Path(os.environ["LAB_STEER"])


def is_on(subject: str, switch: str) -> bool:
    return (STEER / f"{subject}.{switch}").exists()


def wait_while(subject: str, switch: str) -> None:
    while is_on(subject, switch):
        time.sleep(0.1)


def before(owner: type, method: str, position: int, step: Callable[[Any], None]) -> None:
    """Calls `step` with the argument at `position` before each call of `method`."""
    real = getattr(owner, method)

    def steered(self: object, *args: Any, **kwargs: Any) -> Any:
        step(args[position])
        return real(self, *args, **kwargs)

    setattr(owner, method, steered)


def change(server: Any) -> None:
    wait_while(server.uuid, "hold")
    if is_on(server.uuid, "fail"):
        raise RuntimeError("the lab was asked to fail this operation")


def hold_volume(connection: dict[str, Any]) -> None:
    wait_while(connection.get("serial", "unknown"), "hold")


def change_power(server: Any) -> None:
    wait_while(server.uuid, "hold-power")
    if not is_on(server.uuid, "free-power"):
        change(server)


def name_device(server: Any) -> None:
    if is_on(server.uuid, "full"):
        raise exception.TooManyDiskDevices(maximum=1)


def delete_record(record: str) -> None:
    if is_on(record, "unreachable"):
        raise exception.CinderConnectionFailed(reason="the lab was asked to fail this call")


if __name__ == "__main__":
    before(FakeDriver, "attach_volume", 2, change)
    before(FakeDriver, "detach_volume", 2, change)
    before(FakeDriver, "detach_volume", 1, hold_volume)
    before(FakeDriver, "power_on", 1, change_power)
    before(FakeDriver, "power_off", 0, change_power)
    before(FakeDriver, "get_device_name_for_instance", 0, name_device)
    before(cinder.API, "attachment_delete", 1, delete_record)
    nova.cmd.compute.main()
