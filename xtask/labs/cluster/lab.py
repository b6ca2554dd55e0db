"""A cluster of real kubelets on simulated OpenStack, with diskmoor installed by its chart.

`cargo xtask lab cluster` runs this. docs/cluster-lab.md describes it.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path

import install
import sandbox
from bench import Runs, run_benchmark
from cases import CASES, run_cases
from cluster import Cluster, Parts
from commands import Failure, require
from folders import Folders


def case_name(name: str) -> str:
    if name not in CASES:
        raise argparse.ArgumentTypeError(f"the cases are {', '.join(CASES)}")
    return name


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("it is not a whole number")
    return int(text)


def full_path(text: str) -> Path:
    """A name with no folder is that of a program on the PATH."""
    return Path(shutil.which(text) or text).resolve()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("obstacle", help="print why this machine cannot run the lab, if it cannot")
    commands.add_parser("missing", help="print the Debian packages that `run` would install")
    run = commands.add_parser(
        "run", prog="cargo xtask lab cluster --", help="install what is missing, and run"
    )
    # xtask gives these.
    for name in ("--work", "--program", "--image", "--node-agent", "--helm"):
        run.add_argument(name, type=full_path, required=True, help=argparse.SUPPRESS)
    for name in ("--bench", "--inside"):
        run.add_argument(name, action="store_true", help=argparse.SUPPRESS)
    run.add_argument("cases", metavar="CASE", nargs="*", type=case_name, help=", ".join(CASES))
    run.add_argument(
        "--cinder", action="store_true", help="use the real Cinder plugin, not `diskmoor csi`"
    )
    run.add_argument(
        "--status-period", type=count, help="the kubelets' nodeStatusUpdateFrequency in seconds"
    )
    bench = run.add_argument_group("with --bench")
    bench.add_argument("--runs", type=count, default=10, help="on a Node that leads nothing (10)")
    bench.add_argument("--leader-runs", type=count, default=2, help="on each leader's Node (2)")
    bench.add_argument("--hung-runs", type=count, default=3, help="with a hung kubelet (3)")
    bench.add_argument(
        "--stock-runs", type=count, default=1, help="with no failover controller (1)"
    )
    args = parser.parse_args()
    if args.command == "run" and not args.runs:
        run.error("--runs must be at least 1")
    return args


def run_cluster(folders: Folders, args: argparse.Namespace) -> None:
    start = time.monotonic()
    sandbox.furnish(folders)
    driver = "the Cinder plugin" if args.cinder else "diskmoor csi"
    print(f"Starting a cluster over {driver}. Its logs go to {folders.log}", flush=True)
    parts = Parts(
        args.program, args.image, args.node_agent, args.helm, args.cinder, args.status_period
    )
    cluster = Cluster(folders, parts)
    try:
        cluster.settle()
        print(f"The cluster is up after {time.monotonic() - start:.0f} s", flush=True)
        if args.bench:
            runs = Runs(args.runs, args.leader_runs, args.hung_runs, args.stock_runs)
            misses = run_benchmark(cluster, runs)
        else:
            run_cases(cluster, args.cases)
    except Failure as failure:
        print(f"FAILED: {failure}", flush=True)
        cluster.describe()
        raise
    print(f"The lab took {time.monotonic() - start:.0f} s", flush=True)
    if args.bench:
        require(not misses, "; ".join(misses))


def main() -> int:
    args = arguments()
    if args.command == "obstacle":
        print(sandbox.obstacle())
    elif args.command == "missing":
        print(*install.missing_packages())
    elif args.inside:
        run_cluster(Folders(args.work), args)
    else:
        folders = Folders(args.work)
        install.install(folders, args.cinder)
        # The sandbox has a PATH of its own.
        inside = [*sys.argv, "--inside", f"--helm={args.helm}"]
        return sandbox.run_inside(folders, [sys.executable, "-B", *inside])
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(sandbox.INTERRUPTED)
