"""The lab's own images, packed with no container engine. Ours comes from `cargo xtask dist`."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from commands import run
from folders import Folders

REPOSITORY = "lab.invalid"
TAG = "1"
PAUSE = f"{REPOSITORY}/pause:{TAG}"
# diskmoor's image also gets this tag, so that there is a version to upgrade to.
NEXT_TAG = "next"


def pack_all(folders: Folders, diskmoor: Path, node_agent: Path, cinder: bool) -> list[Path]:
    """The archives that each Node imports."""
    built = folders.programs
    images = {
        "pause": [_system("sleep")],
        "writer": [built / "writer"],
        "node-plugin": [built / "node-plugin", node_agent, _system("mkfs.ext4")],
        "csi-attacher": [built / "csi-attacher"],
    }
    if cinder:
        images["cinder-csi-plugin"] = [built / "cinder-csi-plugin"]
    return [diskmoor, *(_pack(folders, name, programs) for name, programs in images.items())]


def _system(program: str) -> Path:
    return Path(shutil.which(program) or program)


def _pack(folders: Folders, name: str, programs: list[Path]) -> Path:
    """Packs programs with their libraries. The first one is the entry point."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as root:
        for program in programs:
            root.add(program, f"bin/{program.name}")
            # It fails on a static program, which needs no library.
            linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
            for library in re.findall(r"(/\S+) \(0x", linked.stdout):
                root.add(library, library.lstrip("/"))
    entry_point = [f"/bin/{programs[0].name}", *(["infinity"] if name == "pause" else [])]
    digest = f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"
    config = {
        "architecture": run("dpkg", "--print-architecture").strip(),
        "os": "linux",
        "config": {"Entrypoint": entry_point, "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [digest]},
    }
    manifest = {
        "Config": "config.json",
        "RepoTags": [f"{REPOSITORY}/{name}:{TAG}"],
        "Layers": ["layer.tar"],
    }
    files = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps([manifest]).encode(),
    }
    archive = folders.state / f"{name}.tar"
    with tarfile.open(archive, "w") as image:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            image.addfile(member, io.BytesIO(data))
    return archive
