"""Starting the services in order, and giving them a catalog, users, an image and a flavor."""

import json
import os
import pwd
import random
import secrets
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from processes import Processes
from settings import HOST, Settings

HERE = Path(__file__).resolve().parent
PYTHON = "/usr/bin/python3"  # Debian's own, which sees the packages.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PORTS = ["db", "amqp", "epmd", "erlang"]
SERVICES = ["keystone", "placement", "glance", "neutron", "nova", "cinder"]
# Like most clouds of this release, the catalog has "volumev3" and no "block-storage".
CATALOG = [
    ("compute", "nova", "/v2.1"),
    ("volumev3", "cinder", "/v3/%(project_id)s"),
    ("image", "glance", ""),
    ("placement", "placement", ""),
    ("network", "neutron", ""),
]
# Each cloud of clouds.yaml, with the name of its user and project.
ACCOUNTS = {"lab": "lab", "lab-other": "other", "lab-admin": "admin"}


class Cloud:
    """One cloud, on free ports of 127.0.0.1. Erlang's port mapper also takes its port on ::1."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.settings = Settings(root, _free_ports(PORTS + SERVICES), secrets.token_hex(12))
        etc = str(self.settings.etc)
        # No proxies, and no OS_* credentials of a real cloud.
        env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "TMPDIR": str(root / "tmp"),
            "PYTHONPATH": str(HERE),
            "PYTHONWARNINGS": "ignore",
            "PYTHONDONTWRITEBYTECODE": "1",
            "EVENTLET_NO_GREENDNS": "yes",
            "OPENBLAS_NUM_THREADS": "1",
            "OS_KEYSTONE_CONFIG_DIR": etc,
            "OS_PLACEMENT_CONFIG_DIR": etc,
            "LAB_STEER": str(root / "steer"),
        }
        self.processes = Processes(root, env)
        self.began = time.monotonic()
        self.token = ""
        self.admin_project = ""

    def start(self) -> None:
        """Brings everything up, and writes clouds.yaml and then lab.json."""
        self.settings.write()
        self._start_broker()
        self._start_database()
        self._say("the database is up")
        _together(self._start_keystone, self._migrate_nova, self._migrate_others)
        self._say("Keystone is up, and the schemas are ready")
        self._start_services()
        image = self._furnish()
        self._describe(image)
        self._say("ready")

    def _say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.began:5.1f}s] {text}", flush=True)

    def _command(self, module: str, *args: str) -> list[str]:
        project = module.split(".")[0]
        name = module.replace(".cmd.", "-")
        code = f"import sys; sys.argv[0] = '{name}'; from {module} import main; sys.exit(main())"
        return [PYTHON, "-c", code, "--config-file", f"{self.settings.etc}/{project}.conf", *args]

    def _manage(self, project: str, *args: str) -> None:
        self.processes.run(f"{project}-manage", self._command(f"{project}.cmd.manage", *args))

    def _serve(self, name: str) -> None:
        port = str(self.settings.ports[name])
        self.processes.start(name, [PYTHON, str(HERE / "serve.py"), name, port])

    def _wait_for_port(self, name: str) -> None:
        def is_open() -> bool:
            with socket.create_connection((HOST, self.settings.ports[name]), 2):
                return True

        self.processes.wait_for(name, is_open)

    def _call(self, method: str, service: str, path: str, body: object = None) -> Any:
        raw = isinstance(body, bytes)
        headers = {"Content-Type": "application/octet-stream" if raw else "application/json"}
        if self.token:
            headers["X-Auth-Token"] = self.token
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        url = self.settings.url(service) + path
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            with HTTP.open(request, timeout=120) as reply:
                self.token = reply.headers.get("X-Subject-Token", self.token)
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {url}: {error.code} {error.read()[:300]!r}") from None

    def _start_broker(self) -> None:
        etc, ports = self.settings.etc, self.settings.ports
        erlang = {"ERL_EPMD_ADDRESS": HOST, "ERL_EPMD_PORT": str(ports["epmd"])}
        self.processes.start("epmd", ["epmd"], **erlang)
        self._wait_for_port("epmd")
        rabbit = {
            "NODENAME": "lab@localhost",
            "DIST_PORT": ports["erlang"],
            "LOGS": "-",
            "CONFIG_FILE": etc / "rabbitmq.conf",
            "CONF_ENV_FILE": "/dev/null",
            "ENABLED_PLUGINS_FILE": etc / "rabbitmq-plugins",
            "MNESIA_BASE": self.root / "rabbit",
            "LOG_BASE": self.root / "log",
            "SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false "
            "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        env = {f"RABBITMQ_{name}": str(value) for name, value in rabbit.items()}
        self.processes.start("rabbitmq", ["/usr/lib/rabbitmq/bin/rabbitmq-server"], **erlang, **env)

    def _start_database(self) -> None:
        options = [
            "--no-defaults",
            f"--datadir={self.root}/db",
            f"--user={pwd.getpwuid(os.geteuid()).pw_name}",
            "--innodb-log-file-size=8M",
            "--skip-name-resolve",
        ]
        self.processes.run("mariadb-install", ["mariadb-install-db", *options, "--skip-test-db"])
        serving = [
            f"--bind-address={HOST}",
            f"--port={self.settings.ports['db']}",
            "--socket=db.sock",  # Relative to the data, so that a long path is fine.
            f"--init-file={self.settings.etc}/init.sql",
            "--max-connections=1000",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-file-per-table=0",
            "--debug-no-sync",
        ]
        self.processes.start("mariadb", ["mariadbd", *options, *serving])
        self.processes.wait_for("mariadb", (self.root / "db" / "cinder").exists)
        self._wait_for_port("db")

    def _start_keystone(self) -> None:
        keys = self.root / "keys"
        keys.mkdir(0o700)
        for name in "01":
            (keys / name).write_text(secrets.token_urlsafe(32) + "=")
        self._manage("keystone", "db_sync")
        self._manage(
            "keystone",
            "bootstrap",
            f"--bootstrap-password={self.settings.password}",
            "--bootstrap-region-id=RegionOne",
            f"--bootstrap-public-url={self.settings.url('keystone')}/v3",
        )
        self._serve("keystone")
        self._wait_for_port("keystone")
        self._fill_keystone()

    def _fill_keystone(self) -> None:
        def create(kind: str, **fields: str) -> str:
            return str(self._call("POST", "keystone", f"/v3/{kind}s", {kind: fields})[kind]["id"])

        def grant(project: str, user: str, role: str) -> None:
            self._call("PUT", "keystone", f"/v3/projects/{project}/users/{user}/roles/{role}")

        password = self.settings.password
        admin = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**admin, "password": password}}}
        login = {"auth": {"identity": identity, "scope": {"project": admin}}}
        token = self._call("POST", "keystone", "/v3/auth/tokens", login)["token"]
        self.admin_project = token["project"]["id"]
        for kind, name, path in CATALOG:
            create(
                "endpoint",
                service_id=create("service", type=kind, name=name),
                interface="public",
                region_id="RegionOne",
                url=self.settings.url(name) + path,
            )
        grant(self.admin_project, token["user"]["id"], create("role", name="service"))
        member = self._call("GET", "keystone", "/v3/roles?name=member")["roles"][0]["id"]
        for name in ("lab", "other"):
            user = create("user", name=name, password=password, domain_id="default")
            grant(create("project", name=name, domain_id="default"), user, member)

    def _migrate_nova(self) -> None:
        self._manage("nova", "api_db", "sync")
        self._manage("nova", "cell_v2", "map_cell0")
        self._manage("nova", "cell_v2", "create_cell", "--name=cell1")
        self._manage("nova", "db", "sync")

    def _migrate_others(self) -> None:
        self._manage("cinder", "db", "sync")
        self._manage("glance", "db", "sync")

    def _start_services(self) -> None:
        self._serve("neutron")
        self._serve("placement")
        self.processes.start("glance", self._command("glance.cmd.api"))
        self._wait_for_port("amqp")
        for name in ("scheduler", "api", "volume"):
            self.processes.start(f"cinder-{name}", self._command(f"cinder.cmd.{name}"))
        self._wait_for_port("placement")
        for name in ("conductor", "scheduler", "api_os_compute"):
            self.processes.start(f"nova-{name}", self._command(f"nova.cmd.{name}"))
        config = ["--config-file", f"{self.settings.etc}/nova.conf"]
        self.processes.start("nova-compute", [PYTHON, str(HERE / "compute.py"), *config])

    def _furnish(self) -> str:
        """Waits for a host and for storage, and returns the ID of an image."""
        self._wait_for_port("glance")
        blank = {
            "name": "blank",
            "disk_format": "raw",
            "container_format": "bare",
            "visibility": "public",
        }
        image = self._call("POST", "glance", "/v2/images", blank)["id"]
        self._call("PUT", "glance", f"/v2/images/{image}/file", bytes(1024))

        def hosts() -> object:
            return self._call("GET", "placement", "/resource_providers")["resource_providers"]

        self.processes.wait_for("nova-compute", hosts)
        self._manage("nova", "cell_v2", "discover_hosts")
        self._wait_for_port("nova")
        flavor = {"id": "1", "name": "tiny", "ram": 64, "vcpus": 1, "disk": 1}
        self._call("POST", "nova", "/v2.1/flavors", {"flavor": flavor})

        cinder = f"/v3/{self.admin_project}"

        def has_both_pools() -> bool:
            pools = self._call("GET", "cinder", f"{cinder}/scheduler-stats/get_pools")["pools"]
            return len(pools) == 2

        self.processes.wait_for("cinder-volume", has_both_pools)
        shared = {"name": "multiattach", "extra_specs": {"multiattach": "<is> True"}}
        self._call("POST", "cinder", f"{cinder}/types", {"volume_type": shared})
        return str(image)

    def _describe(self, image: str) -> None:
        settings = self.settings
        clouds = [
            f"  {cloud}:\n"
            "    region_name: RegionOne\n"
            "    auth:\n"
            f"      auth_url: {settings.url('keystone')}/v3\n"
            f"      username: {name}\n"
            f'      password: "{settings.password}"\n'
            f"      project_name: {name}\n"
            "      user_domain_name: Default\n"
            "      project_domain_name: Default\n"
            for cloud, name in ACCOUNTS.items()
        ]
        (self.root / "clouds.yaml").write_text("clouds:\n" + "".join(clouds))
        facts = {name: settings.url(name) for name in ("keystone", "nova", "cinder")}
        facts.update(image=image, password=settings.password, script=str(HERE / "lab.py"))
        # Its presence says "ready", so it must appear whole.
        draft = self.root / "lab.json.new"
        draft.write_text(json.dumps(facts, indent=2) + "\n")
        draft.rename(self.root / "lab.json")


def lose_host(root: Path, server: str) -> None:
    """Makes Nova's database place `server` on a host that has long stopped reporting."""
    server = str(uuid.UUID(server))
    sql = f"""
        INSERT INTO services (created_at, last_seen_up, deleted, host, `binary`, topic,
                              report_count, disabled, forced_down, version, uuid)
        SELECT '2020-01-01', '2020-01-01', 0, 'lost-{server}', `binary`, topic,
               1, 0, 0, version, '{server}'
        FROM services WHERE `binary` = 'nova-compute' AND host = 'lab';
        UPDATE instances SET host = 'lost-{server}' WHERE uuid = '{server}';
    """
    client = ["mariadb", f"--defaults-file={root}/etc/client.cnf", "nova"]
    subprocess.run(client, input=sql, text=True, check=True)


def _free_ports(names: list[str]) -> dict[str, int]:
    """Picks ports below the ephemeral range, so that no outgoing connection takes one."""

    def is_free(port: int) -> bool:
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                return False
        return True

    ports = dict(zip(names, filter(is_free, random.sample(range(20000, 32000), 500)), strict=False))
    if len(ports) < len(names):
        raise RuntimeError("there are no free ports")
    return ports


def _together(*jobs: Callable[[], None]) -> None:
    pool = ThreadPoolExecutor(len(jobs))
    try:
        for future in [pool.submit(job) for job in jobs]:
            future.result()
    finally:
        pool.shutdown(wait=False)
