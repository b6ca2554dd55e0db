"""The services' configuration files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
DATABASES = ["keystone", "placement", "glance", "nova", "nova_api", "nova_cell0", "cinder"]

Section = Mapping[str, object]
Ini = Mapping[str, Section]


@dataclass(frozen=True)
class Settings:
    """Where one cloud lives. Every account has the same password."""

    root: Path
    ports: Mapping[str, int]
    password: str

    @property
    def etc(self) -> Path:
        return self.root / "etc"

    def url(self, service: str) -> str:
        return f"http://{HOST}:{self.ports[service]}"

    def write(self) -> None:
        """Creates the folders and every configuration file."""
        for folder in ("etc", "log", "tmp", "state/instances", "images", "rabbit", "steer"):
            (self.root / folder).mkdir(parents=True)
        inis = {
            "keystone.conf": self._keystone(),
            "placement.conf": self._placement(),
            "glance.conf": self._glance(),
            "nova.conf": self._nova(),
            "cinder.conf": self._cinder(),
            **PIPELINES,
        }
        texts = {name: _ini(sections) for name, sections in inis.items()}
        texts["filters.json"] = json.dumps(MEMBER_FILTERS)
        texts["nova-policy.yaml"] = '"os_compute_api:servers:show:host_status:unknown-only": "@"\n'
        texts["rabbitmq-plugins"] = "[].\n"
        texts["rabbitmq.conf"] = (
            f"listeners.tcp.1 = {HOST}:{self.ports['amqp']}\n"
            f"default_user = lab\ndefault_pass = {self.password}\n"
        )
        texts["init.sql"] = (
            f"CREATE USER lab@'{HOST}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO lab@'{HOST}';\n"
        ) + "".join(f"CREATE DATABASE {name} CHARACTER SET utf8;\n" for name in DATABASES)
        client = {"host": HOST, "port": self.ports["db"], "user": "lab", "password": self.password}
        texts["client.cnf"] = _ini({"client": client})
        for name, text in texts.items():
            (self.etc / name).write_text(text)

    def _database(self, name: str) -> Section:
        address = f"lab:{self.password}@{HOST}:{self.ports['db']}"
        return {"connection": f"mysql+pymysql://{address}/{name}"}

    def _login(self) -> Section:
        return {
            "auth_type": "password",
            "auth_url": f"{self.url('keystone')}/v3",
            "username": "admin",
            "password": self.password,
            "project_name": "admin",
            "user_domain_id": "default",
            "project_domain_id": "default",
        }

    def _api(self) -> Ini:
        return {
            "keystone_authtoken": {
                **self._login(),
                "www_authenticate_uri": self.url("keystone"),
                "interface": "public",
                "service_token_roles_required": True,
            },
            "oslo_concurrency": {"lock_path": self.root / "tmp"},
            # Since CVE-2023-2088, Cinder lets Nova detach only if it sends a service token.
            "service_user": {**self._login(), "send_service_user_token": True},
        }

    def _rpc(self) -> Section:
        return {
            "host": "lab",
            "my_ip": HOST,
            "state_path": self.root / "state",
            "use_stderr": True,
            "transport_url": f"rabbit://lab:{self.password}@{HOST}:{self.ports['amqp']}/",
        }

    def _keystone(self) -> Ini:
        keys = {"key_repository": self.root / "keys"}
        return {
            "DEFAULT": {"use_stderr": True},
            "database": self._database("keystone"),
            "identity": {"password_hash_rounds": 4},
            "cache": {"enabled": True, "backend": "dogpile.cache.memory_pickle"},
            "fernet_tokens": keys,
            "fernet_receipts": keys,
            "credential": keys,
        }

    def _placement(self) -> Ini:
        return {
            **self._api(),
            "DEFAULT": {"use_stderr": True},
            "api": {"auth_strategy": "keystone"},
            "placement_database": {**self._database("placement"), "sync_on_startup": True},
        }

    def _glance(self) -> Ini:
        listen = {"bind_host": HOST, "bind_port": self.ports["glance"], "workers": 0}
        return {
            **self._api(),
            "DEFAULT": {"use_stderr": True, **listen},
            "database": self._database("glance"),
            "paste_deploy": {"flavor": "keystone", "config_file": self.etc / "glance-paste.ini"},
            "glance_store": {"stores": "file", "filesystem_store_datadir": self.root / "images"},
        }

    def _nova(self) -> Ini:
        return {
            **self._api(),
            "DEFAULT": {
                **self._rpc(),
                "enabled_apis": "osapi_compute",
                "osapi_compute_listen": HOST,
                "osapi_compute_listen_port": self.ports["nova"],
                "osapi_compute_workers": 1,
                "compute_driver": "fake.FakeDriver",
                # A busy machine must not pass for a lost host.
                "service_down_time": 3600,
                "rpc_response_timeout": 300,
                # These walk every server, and no test depends on them.
                "update_resources_interval": 86400,
                "sync_power_state_interval": -1,
                "heal_instance_info_cache_interval": -1,
            },
            "database": self._database("nova"),
            "api_database": self._database("nova_api"),
            "wsgi": {"api_paste_config": self.etc / "nova-paste.ini"},
            "oslo_policy": {"policy_file": self.etc / "nova-policy.yaml"},
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1},
            "vnc": {"enabled": False},
            "quota": {"instances": -1, "cores": -1, "ram": -1},
            "notifications": {"notification_format": "unversioned"},
            "placement": self._login(),
            "neutron": self._login(),
            "cinder": {**self._login(), "cross_az_attach": False},
        }

    def _cinder(self) -> Ini:
        backend = {
            "volume_driver": "storage.Driver",
            "target_helper": "fake",
            "target_ip_address": HOST,
        }
        return {
            **self._api(),
            "DEFAULT": {
                **self._rpc(),
                "auth_strategy": "keystone",
                "osapi_volume_listen": HOST,
                "osapi_volume_listen_port": self.ports["cinder"],
                "osapi_volume_workers": 1,
                "api_paste_config": self.etc / "cinder-paste.ini",
                "resource_query_filters_file": self.etc / "filters.json",
                "enabled_backends": "near,far",
                "service_down_time": 3600,
                "rpc_response_timeout": 300,
                "quota_volumes": -1,
                "quota_gigabytes": -1,
            },
            "database": self._database("cinder"),
            "nova": self._login(),
            "near": backend,
            "far": {**backend, "backend_availability_zone": "far"},
        }


def _ini(sections: Ini) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
        for name, keys in sections.items()
    )


def _paste(apps: Mapping[str, str], filters: Mapping[str, str]) -> Ini:
    filters = {"auth": "keystonemiddleware.auth_token:filter_factory", **filters}
    return {
        **{f"app:{name}": {"paste.app_factory": code} for name, code in apps.items()},
        **{f"filter:{name}": {"paste.filter_factory": code} for name, code in filters.items()},
    }


# The list filters that a stock Cinder allows to ordinary users.
MEMBER_FILTERS = {
    "volume": [
        "name",
        "status",
        "metadata",
        "bootable",
        "migration_status",
        "availability_zone",
        "group_id",
        "size",
        "created_at",
        "updated_at",
        "consumes_quota",
    ],
    "attachment": ["volume_id", "status", "instance_id", "attach_status"],
}

# The python3-* packages carry no WSGI pipelines. These keep the parts that clients can see.
PIPELINES: Mapping[str, Ini] = {
    "nova-paste.ini": {
        "composite:osapi_compute": {
            "use": "call:nova.api.openstack.urlmap:urlmap_factory",
            "/": "root",
            "/v2.1": "version",
            "/v2.1/+": "api",
        },
        "pipeline:root": {"pipeline": "faults all_versions"},
        "pipeline:version": {"pipeline": "request_id faults one_version"},
        "pipeline:api": {"pipeline": "request_id faults log auth context router"},
        **_paste(
            {
                "all_versions": "nova.api.openstack.compute.versions:Versions.factory",
                "one_version": "nova.api.openstack.compute.versions:VersionsV2.factory",
                "router": "nova.api.openstack.compute:APIRouterV21.factory",
            },
            {
                "request_id": "nova.api.compute_req_id:ComputeReqIdMiddleware.factory",
                "faults": "nova.api.openstack:FaultWrapper.factory",
                "log": "nova.api.openstack.requestlog:RequestLog.factory",
                "context": "nova.api.auth:NovaKeystoneContext.factory",
            },
        ),
    },
    "cinder-paste.ini": {
        "composite:osapi_volume": {
            "use": "call:cinder.api:root_app_factory",
            "/": "root",
            "/v3": "api",
        },
        "pipeline:root": {"pipeline": "faults versions"},
        "pipeline:api": {"pipeline": "request_id faults auth context router"},
        **_paste(
            {
                "versions": "cinder.api.versions:Versions.factory",
                "router": "cinder.api.v3.router:APIRouter.factory",
            },
            {
                "request_id": "cinder.api.middleware.request_id:RequestId.factory",
                "faults": "cinder.api.middleware.fault:FaultWrapper.factory",
                "context": "cinder.api.middleware.auth:CinderKeystoneContext.factory",
            },
        ),
    },
    "glance-paste.ini": {
        "pipeline:glance-api-keystone": {"pipeline": "negotiate auth context root"},
        "composite:root": {
            "paste.composite_factory": "glance.api:root_app_factory",
            "/": "versions",
            "/v2": "router",
        },
        **_paste(
            {
                "versions": "glance.api.versions:create_resource",
                "router": "glance.api.v2.router:API.factory",
            },
            {
                "negotiate": "glance.api.middleware.version_negotiation:"
                "VersionNegotiationFilter.factory",
                "context": "glance.api.middleware.context:ContextMiddleware.factory",
            },
        ),
    },
}
