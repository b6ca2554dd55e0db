"""Pacemaker's fencer, alone and with no cluster, fences simulated machines through our agent.

lab.sh runs this as part of a PID namespace, so the processes that it starts end with it.
"""

import json
import os
import subprocess
import time
import unittest
import urllib.request
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

AGENT = ["--agent", "fence_diskmoor"]
FENCER = "/usr/lib/pacemaker/pacemaker-fenced"
SCENARIO = "{version: 1, instances: [{count: 3}], operations: {attach: 200ms, detach: 200ms}}"
CLOUDS: dict[str, Any] = {}


def admin(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["stonith_admin", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


def setUpModule() -> None:
    Path("/run/scenario.yaml").write_text(SCENARIO)
    command = ["diskmoor", "sim", "/run/scenario.yaml", "--json"]
    simulator = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert simulator.stdout
    CLOUDS.update(json.loads(simulator.stdout.readline())["clouds"])
    # An agent gets the fencer's variables, as it gets those of /etc/default/pacemaker.
    for cloud in CLOUDS.values():
        os.environ.update(cloud["env"])
    fencer = subprocess.Popen([FENCER, "--stand-alone", "--logfile", os.environ["FENCER_LOG"]])
    for process in (simulator, fencer):
        unittest.addModuleCleanup(process.communicate)
        unittest.addModuleCleanup(process.terminate)
    for _ in range(300):
        if admin("--list-registered").returncode == 0:
            return
        time.sleep(0.1)
    raise RuntimeError(f"the fencer did not start: see {os.environ['FENCER_LOG']}")


def control(cloud: str, route: str, instance: str | None = None) -> Any:
    body = json.dumps({"id": instance}).encode() if instance else None
    with urllib.request.urlopen(f"{CLOUDS[cloud]['endpoint']}/_sim/{route}", body) as answer:
        return json.load(answer)


def power(cloud: str, instance: str) -> str:
    found = control(cloud, "instances")["instances"]
    return next(str(it["power"]) for it in found if it["id"] == instance)


class Agent(unittest.TestCase):
    def expect(self, succeeds: bool, *arguments: str) -> None:
        done = admin(*arguments)
        self.assertEqual(done.returncode == 0, succeeds, done)

    def register(self, name: str, instance: str, **options: str) -> None:
        """Makes a device called `name`, for a cluster node of the same name."""
        options |= {"pcmk_host_map": f"{name}:{instance}", "monitor_plug": instance}
        options |= {f"pcmk_{action}_retries": "1" for action in ("off", "monitor")}
        given = [f"--option={key}={value}" for key, value in options.items()]
        self.expect(True, "--register", name, *AGENT, *given)

    def test_pacemaker_reads_the_metadata_and_validates_parameters(self) -> None:
        document = ElementTree.fromstring(admin("--metadata", *AGENT).stdout)
        self.assertIn("plug", [it.get("name") for it in document.iter("parameter")])
        self.assertIn("reboot", [it.get("name") for it in document.iter("action")])
        self.expect(True, "--validate", *AGENT, "--option=provider=openstack")
        self.expect(False, "--validate", *AGENT, "--option=provider=ibm")

    def test_a_machine_is_fenced_unfenced_and_rebooted(self) -> None:
        for cloud, simulated in CLOUDS.items():
            with self.subTest(cloud):
                instance, bystander, _ = simulated["instances"]
                self.register(cloud, instance, provider=cloud)
                self.expect(True, "--query", cloud)
                for action, after, writes in [
                    ("--fence", "stopped", 1),
                    ("--fence", "stopped", 0),
                    ("--unfence", "running", 1),
                    ("--reboot", "running", 2),
                ]:
                    before = control(cloud, "counts")["writes"]
                    self.expect(True, action, cloud)
                    self.assertEqual(power(cloud, instance), after, action)
                    self.assertEqual(control(cloud, "counts")["writes"] - before, writes, action)
                self.assertEqual(power(cloud, bystander), "running")

    def test_an_unknown_target_and_a_lost_host_are_not_fenced(self) -> None:
        for cloud, simulated in CLOUDS.items():
            with self.subTest(cloud):
                instance, name = simulated["instances"][2], f"{cloud}-lost"
                self.register(name, instance, provider=cloud, timeout="2")
                self.expect(True, "--query", name)
                control(cloud, "instances/lose_host", instance)
                self.expect(False, "--fence", name)
                control(cloud, "instances/delete", instance)
                self.expect(False, "--fence", name)
                self.expect(False, "--query", name)

    def test_a_wrong_login_fails_the_monitor_and_the_fence(self) -> None:
        instance = CLOUDS["gce"]["instances"][1]
        Path("/run/token").write_text("wrong")
        self.register("wrong", instance, provider="gce", token_file="/run/token")
        self.expect(False, "--query", "wrong")
        self.expect(False, "--fence", "wrong")
        self.assertEqual(power("gce", instance), "running")


if __name__ == "__main__":
    unittest.main()
