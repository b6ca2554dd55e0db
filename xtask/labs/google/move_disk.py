"""Google's own client moves a disk on the simulator, and stops and starts machines.

Reads `endpoint`, `token`, `first`, `second` and `disk` as JSON on standard input, the
last three as paths from `projects/` on. Prints what it saw, as JSON.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import json
import sys
import uuid
from typing import Any

import httplib2
from google.oauth2.credentials import Credentials
from google_auth_httplib2 import AuthorizedHttp
from googleapiclient.discovery import build
from googleapiclient.errors import HttpError

Json = dict[str, Any]


def connect(endpoint: str, token: str) -> Any:
    """A fixed token and the packaged document: the endpoint is all that it calls."""
    if not endpoint.startswith("http://127.0.0.1:"):
        sys.exit(f"{endpoint} is not on loopback")
    return build(
        "compute",
        "v1",
        http=AuthorizedHttp(Credentials(token), http=httplib2.Http(proxy_info=None)),
        static_discovery=True,
        client_options={"api_endpoint": f"{endpoint}/compute/v1/"},
    )


def main() -> None:
    task = json.load(sys.stdin)
    compute = connect(task["endpoint"], task["token"])
    instances = compute.instances()
    _, project, _, zone, _, first = task["first"].split("/")
    second = task["second"].split("/")[-1]
    _, _, scope, location, _, disk = task["disk"].split("/")
    here = {"project": project, "zone": zone}
    if scope == "regions":
        disks, disk_is = compute.regionDisks(), {"project": project, "region": location}
    else:
        disks, disk_is = compute.disks(), here

    def error_of(request: Any) -> str | None:
        operation = request.execute()
        operations = compute.zoneOperations()
        while operation["status"] != "DONE":
            operation = operations.wait(**here, operation=operation["name"]).execute()
        operation = operations.get(**here, operation=operation["name"]).execute()
        errors = operation.get("error", {}).get("errors", [])
        return str(errors[0]["code"]) if errors else None

    def attach(name: str) -> str | None:
        body = {"source": task["disk"], "deviceName": "data"}
        once = str(uuid.uuid4())
        return error_of(
            instances.attachDisk(**here, instance=name, body=body, requestId=once)
        )

    def detach(name: str) -> str | None:
        return error_of(instances.detachDisk(**here, instance=name, deviceName="data"))

    def device_names() -> Json:
        found = {}
        request = instances.list(**here, maxResults=1)
        while request is not None:
            page = request.execute()
            for instance in page.get("items", []):
                data = [entry for entry in instance["disks"] if not entry["boot"]]
                found[instance["name"]] = [entry["deviceName"] for entry in data]
            request = instances.list_next(request, page)
        return found

    def users() -> list[str]:
        (listed,) = disks.list(**disk_is, filter=f"name = {disk}").execute()["items"]
        if listed != disks.get(**disk_is, disk=disk).execute():
            sys.exit("list and get disagree about the disk")
        return [user.split("/")[-1] for user in listed.get("users", [])]

    def labels(api: Any, collection: str) -> Json:
        found = {}
        request = api.aggregatedList(project=project, maxResults=1)
        while request is not None:
            page = request.execute()
            for part in page["items"].values():
                for item in part.get(collection, []):
                    if "labels" in item:
                        found[item["name"]] = item["labels"]
            request = api.aggregatedList_next(request, page)
        return found

    def status_of(name: str) -> str:
        try:
            return str(instances.get(**here, instance=name).execute()["status"])
        except HttpError as error:
            return f"{error.status_code} {error.error_details[0]['reason']}"

    def change_power(call: Any, name: str, **options: bool) -> str:
        try:
            return error_of(call(**here, instance=name, **options)) or status_of(name)
        except HttpError as error:
            return str(error.status_code)

    seen = {
        "project": compute.projects().get(project=project).execute()["name"],
        "statuses": [status_of(first), status_of("nobody")],
        "labels": [
            labels(instances, "instances"),
            list(labels(compute.disks(), "disks").values()),
        ],
        "attach": attach(first),
        "attached": [device_names(), users()],
        "second attach": attach(second),
        "detach": detach(first),
        "second detach": detach(first),
        "detached": [device_names(), users()],
        "stop": change_power(instances.stop, first),
        "start": change_power(instances.start, first),
        "stop with Local SSD": [
            change_power(instances.stop, second),
            change_power(instances.stop, second, discardLocalSsd=True),
        ],
        "operations": len(compute.zoneOperations().list(**here).execute()["items"]),
    }
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main()
