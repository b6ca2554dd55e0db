"""`diskmoor sim` as an OpenStack cloud that pods can reach."""

import http.client
import json
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import network
from commands import add_watchdog, require, spawn, wait_for
from folders import SOURCE, Folders

PORT = 5000
LOOPBACK = f"127.0.0.1:{PORT}"
PUBLIC = f"{network.LAB}:{PORT}"


@dataclass(frozen=True)
class Instance:
    is_running: bool
    disks: list[str]


class Cloud:
    def __init__(self, folders: Folders, program: Path) -> None:
        log = folders.log / "simulator.log"
        flags = ["--provider=openstack", f"--port={PORT}", "--json"]
        process = spawn(log, program, "sim", SOURCE / "scenario.yaml", *flags)
        add_watchdog(lambda: require(process.poll() is None, f"the simulator ended: see {log}"))

        def announcement() -> str | None:
            lines = log.read_text().splitlines(keepends=True)
            return next((it for it in lines if it.startswith("{") and it.endswith("\n")), None)

        cloud = json.loads(wait_for("the simulator", announcement))["clouds"]["openstack"]
        self._program = program
        self._env: dict[str, str] = cloud["env"]
        self.disks = [disk["id"] for disk in _control("GET", "disks")["disks"]]
        gateway = ThreadingHTTPServer((network.LAB, PORT), _Gateway)
        threading.Thread(target=gateway.serve_forever, daemon=True).start()

    def cloud_conf(self) -> str:
        """The credentials, in the file that OpenStack's own Kubernetes programs read."""
        settings = {
            "auth-url": self._env["OS_AUTH_URL"].replace(LOOPBACK, PUBLIC),
            "username": self._env["OS_USERNAME"],
            "password": self._env["OS_PASSWORD"],
            "tenant-name": self._env["OS_PROJECT_NAME"],
            "domain-name": self._env["OS_USER_DOMAIN_NAME"],
            "region": self._env["OS_REGION_NAME"],
        }
        return "[Global]\n" + "".join(f'{key} = "{value}"\n' for key, value in settings.items())

    def instances(self) -> dict[str, Instance]:
        found = _control("GET", "instances")["instances"]
        # A machine that is stopping writes until the end, which is the worst that it can do.
        is_on = ("running", "stopping")
        return {it["id"]: Instance(it["power"] in is_on, it["disks"]) for it in found}

    def start(self, instance: str) -> None:
        _control("POST", "instances/start", {"id": instance})

    def stop(self, instance: str) -> None:
        _control("POST", "instances/stop", {"id": instance})

    def detach(self, instance: str, disk: str) -> None:
        """The command's verdict is ignored, since a repair can overtake its last read."""
        command = [str(self._program), "detach", "--provider=openstack", instance, disk]
        subprocess.run(command, env=self._env, capture_output=True, check=False)

    def delete(self, instance: str) -> None:
        _control("POST", "instances/delete", {"id": instance})


def _send(
    method: str, path: str, body: bytes, headers: dict[str, str]
) -> tuple[http.client.HTTPResponse, bytes]:
    connection = http.client.HTTPConnection(LOOPBACK, timeout=120)
    try:
        connection.request(method, path, body or None, headers)
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def _control(method: str, route: str, body: object = None) -> Any:
    response, answer = _send(
        method, f"/_sim/{route}", json.dumps(body).encode() if body else b"", {}
    )
    require(response.status == 200, f"the simulator refused {route}: {answer.decode()}")
    return json.loads(answer)


class _Gateway(BaseHTTPRequestHandler):
    """The simulator listens only on loopback, and says so in its catalog. This puts both right."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response, body = _send(self.command, self.path, request, dict(self.headers.items()))
        body = body.replace(LOOPBACK.encode(), PUBLIC.encode())
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value.replace(LOOPBACK, PUBLIC))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = forward

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The caller's pod has ended.
