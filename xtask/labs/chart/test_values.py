"""What the chart makes of its values."""

import tomllib
import unittest

from tools import (
    CHART,
    HELM,
    NAME,
    ROOT,
    Failed,
    Object,
    example,
    find,
    key,
    pod_of,
    render,
    run,
)

MONITORING = {name: {"enabled": True} for name in ["podMonitor", "rules", "dashboard"]}
EVERYTHING: Object = {
    "provider": "gce",
    "failover": {"enforce": True},
    "csi": {"enabled": True},
    "monitoring": MONITORING,
}

# Each mistake, and what its error must name.
MISTAKES: list[tuple[Object, str]] = [
    ({"enforce": True}, "enforce"),
    ({"failover": {"enforce": "false"}}, "enforce"),
    ({"failover": {"maxNodesOut": 0}}, "maxNodesOut"),
    ({"failover": {"maxNodesOut": "120%"}}, "maxNodesOut"),
    ({"failover": {"stallAfter": "soon"}}, "stallAfter"),
    ({"failover": {"fencing": {"after": 60}}}, "after"),
    ({"failover": {"fencing": {"restart": True}}}, "need failover.fencing.after"),
    ({"failover": {"extraArgs": ["--enforce"]}}, "use failover.enforce"),
    ({"failover": {"extraArgs": ["--lease-name=other"]}}, "use fullnameOverride"),
    ({"failover": {"serviceAccount": {"create": False}}}, "failover.serviceAccount.name"),
    (
        {
            "provider": "aws",
            "credentials": {"workloadIdentity": "a"},
            "failover": {"serviceAccount": {"create": False, "name": "mine"}},
        },
        "workloadIdentity needs failover.serviceAccount.create",
    ),
    (
        EVERYTHING | {"csi": {"enabled": True, "serviceAccount": {"name": "diskmoor-failover"}}},
        "different service accounts",
    ),
    ({"failover": {"enabled": False}}, "nothing to install"),
    ({"pinRegion": "eu-west-1", "aws": {"region": "us-east-1"}}, "differs from pinRegion"),
    (
        EVERYTHING | {"hostNetwork": True, "csi": {"enabled": True, "metricsPort": 8080}},
        "must differ",
    ),
    ({"provider": "gcp"}, "provider"),
    # Helm would print this number as 1.11122223333e+11.
    ({"pinAccount": 111122223333}, "pinAccount"),
    ({"image": {"repository": "example.com/diskmoor:1"}}, "repository"),
    ({"csi": {"enabled": True}}, "csi.enabled needs provider"),
    ({"credentials": {"secretName": "a"}}, "needs provider"),
    ({"provider": "aws", "credentials": {"key": "a"}}, "credentials.key needs"),
    (
        {"provider": "aws", "csi": {"credentials": {"secretName": "a", "configMapName": "b"}}},
        "only one of csi.credentials",
    ),
    ({"provider": "vsphere", "credentials": {"workloadIdentity": "a"}}, "aws, gce or azure"),
    ({"provider": "aws", "azure": {"cloud": "AzureChinaCloud"}}, "under azure do not apply"),
    ({"ca": {"secretName": "a", "configMapName": "b"}}, "only one of ca."),
    ({"vsphere": {"secrets": [{"name": "a"}]}}, "namespace"),
    # Whoever can read the Deployment would see the password.
    ({"endpoint": "https://user:password@vcenter.example.com"}, "endpoint"),
]


def variables(pod: Object) -> list[tuple[str, str]]:
    return [(it["name"], it["value"]) for it in pod["spec"]["containers"][0].get("env", [])]


class Values(unittest.TestCase):
    def test_helm_finds_nothing_to_complain_of(self) -> None:
        run(HELM, "lint", "--strict", CHART)

    def test_the_chart_has_the_programs_version(self) -> None:
        version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"][
            "version"
        ]
        deployment = find(render({}), "Deployment")
        self.assertEqual(deployment["metadata"]["labels"]["helm.sh/chart"], f"diskmoor-{version}")
        self.assertEqual(
            deployment["spec"]["template"]["spec"]["containers"][0]["image"], f"diskmoor:{version}"
        )

    def test_each_mistake_is_refused_by_name(self) -> None:
        for values, named in MISTAKES:
            with self.subTest(values=values), self.assertRaises(Failed) as refusal:
                render(values)
            self.assertIn(named, str(refusal.exception).split("failed:")[1], values)

    def test_fencing_is_off_until_its_values_turn_it_on(self) -> None:
        def flags(fencing: Object | None) -> list[str]:
            pod = pod_of(render({"failover": {"fencing": fencing}}), "failover")
            return [it for it in pod["spec"]["containers"][0]["args"] if "fence" in it]

        self.assertEqual(flags({}) + flags(None), [])
        switches = dict.fromkeys(["controlPlane", "discardLocalData", "restart"], True)
        self.assertEqual(
            flags({"after": "1m", "maxNodes": 2, **switches}),
            [
                "--fence-after=1m",
                "--max-nodes-fenced=2",
                "--fence-control-plane",
                "--fence-discard-local-data",
                "--restart-fenced",
            ],
        )

    def test_optional_values_can_be_null(self) -> None:
        lists = ["extraEnv", "extraVolumes", "extraVolumeMounts", "imagePullSecrets", "tolerations"]
        maps = [
            "nodeSelector",
            "podLabels",
            "podSecurityContext",
            "securityContext",
            "priorityClassName",
        ]
        objects = render(EVERYTHING | dict.fromkeys(lists + maps))
        self.assertEqual(
            set(pod_of(objects, "failover")["spec"]),
            {"affinity", "containers", "serviceAccountName"},
        )

    def test_releases_share_no_object_pod_or_failover_lease(self) -> None:
        long = "x" * 52
        releases = [
            ("diskmoor", "diskmoor"),
            ("diskmoor", "other"),
            ("db", "diskmoor"),
            (f"{long}a", "a"),
            (f"{long}b", "a"),
        ]
        owned: list[tuple[str, ...]] = []
        for release, namespace in releases:
            objects = render(EVERYTHING, release=release, namespace=namespace)
            owned += map(key, objects)
            pod = pod_of(objects, "failover")
            self.assertLessEqual(len(pod["metadata"]["labels"][NAME]), 63)
            flags = dict(
                it.split("=", 1) for it in pod["spec"]["containers"][0]["args"] if "=" in it
            )
            owned.append(("Pod", namespace, pod["metadata"]["labels"][NAME]))
            owned.append(("Lease", namespace, flags.get("--lease-name", "diskmoor-failover")))
        self.assertEqual(sorted(owned), sorted(set(owned)))

    def test_the_secret_that_a_cloud_conf_names_may_be_read(self) -> None:
        secrets = [{"namespace": "kube-system", "name": "openstack-credentials"}]
        objects = render({"provider": "openstack", "openstack": {"secrets": secrets}})
        (role,) = (it for it in objects if key(it)[:2] == ("Role", "kube-system"))
        self.assertEqual(role["rules"][0]["resourceNames"], ["openstack-credentials"])

    def test_openshift_chooses_every_user(self) -> None:
        for objects in [
            render(EVERYTHING, "--api-versions", "security.openshift.io/v1"),
            render(EVERYTHING | {"openshift": True}),
        ]:
            self.assertNotRegex(str(objects), "runAsUser|runAsGroup|fsGroup|hostPath|hostNetwork")

    def test_elsewhere_the_attacher_is_the_images_user(self) -> None:
        attacher = pod_of(render(EVERYTHING), "csi")["spec"]["containers"][1]
        self.assertEqual(attacher["securityContext"]["runAsUser"], 65532)

    def test_a_sovereign_cloud_reaches_both_parts(self) -> None:
        objects = render(
            example("azure") | {"azure": {"cloud": "AzureChinaCloud"}, "csi": {"enabled": True}}
        )
        for part in ["failover", "csi"]:
            pod = pod_of(objects, part)
            self.assertEqual(variables(pod), [("AZURE_ENVIRONMENT", "AzureChinaCloud")])
            self.assertEqual(pod["metadata"]["labels"]["azure.workload.identity/use"], "true")

    def test_only_csi_gets_the_credentials_that_can_attach(self) -> None:
        objects = render(
            example("aws") | {"csi": {"enabled": True, "credentials": {"secretName": "writer"}}}
        )
        self.assertNotIn("writer", str(pod_of(objects, "failover")))
        self.assertIn("writer", str(pod_of(objects, "csi")))
        self.assertIn(
            "eks.amazonaws.com/role-arn",
            find(objects, "ServiceAccount", "failover")["metadata"]["annotations"],
        )
        self.assertNotIn("annotations", find(objects, "ServiceAccount", "csi")["metadata"])

    def test_an_extra_variable_replaces_the_charts(self) -> None:
        objects = render(
            example("aws") | {"extraEnv": [{"name": "AWS_REGION", "value": "eu-west-1"}]}
        )
        self.assertEqual(variables(pod_of(objects, "failover")), [("AWS_REGION", "eu-west-1")])

    def test_anti_affinity_can_be_relaxed(self) -> None:
        preferred = pod_of(render({"antiAffinity": "preferred"}), "failover")["spec"]["affinity"][
            "podAntiAffinity"
        ]
        self.assertEqual(list(preferred), ["preferredDuringSchedulingIgnoredDuringExecution"])
        self.assertIn("kubernetes.io/hostname", str(preferred))
        self.assertNotIn("affinity", pod_of(render({"antiAffinity": "none"}), "failover")["spec"])

    def test_the_pod_monitor_finds_the_port_of_each_part(self) -> None:
        objects = render(EVERYTHING, release="db", namespace="storage")
        monitor = find(objects, "PodMonitor")["spec"]
        (expression,), (endpoint,) = (
            monitor["selector"]["matchExpressions"],
            monitor["podMetricsEndpoints"],
        )
        for part in ["failover", "csi"]:
            pod = pod_of(objects, part)
            container = pod["spec"]["containers"][0]
            self.assertIn(pod["metadata"]["labels"][expression["key"]], expression["values"])
            ports = {it["name"]: it["containerPort"] for it in container["ports"]}
            self.assertIn(f"--metrics-address=0.0.0.0:{ports[endpoint['port']]}", container["args"])
        job = pod_of(objects, "failover")["metadata"]["labels"][monitor["jobLabel"]]
        for rule in find(objects, "PrometheusRule")["spec"]["groups"][0]["rules"]:
            self.assertEqual(
                rule["expr"].count("{"), rule["expr"].count(f'{{job="{job}", namespace="storage"')
            )
