#!/usr/bin/env bash
# Runs test_agent.py in namespaces of its own, in which Pacemaker appears to be installed.
# Usage: lab.sh WORK_FOLDER PROGRAM [TEST...]
set -euo pipefail
work=$1 program=$2
shift 2

# Installing the packages would start a cluster on this machine, so they are only unpacked.
unpack() {
    local scratch=$work/download apt
    rm -rf "$scratch" && mkdir -p "$scratch/lists/partial" && cd "$scratch"
    apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o APT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" install --simulate --reinstall --no-install-recommends pacemaker pacemaker-cli-utils |
        awk '/^Inst/ { print $2 }' | xargs "${apt[@]}" download
    for package in *.deb; do dpkg-deb --extract "$package" root; done
    mv root "$work/root" && cd "$OLDPWD" && rm -rf "$scratch"
}

if [ $$ != 1 ]; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "the pacemaker lab needs root on Debian" >&2 && exit 1
    fi
    [ -d "$work/root" ] || unpack
    # No proxy or cloud credentials of the caller's get in.
    exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/run AWS_EC2_METADATA_DISABLED=true \
        unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$work" "$program" "$@"
fi

ip link set lo up
for folder in /run /dev/shm /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
mkdir -p /run/agent/sbin /var/lib/pacemaker/cores /var/log/pacemaker
ln -s "$program" /run/agent/sbin/fence_diskmoor
ln -s "$program" /run/agent/sbin/diskmoor
mount -t overlay -o "lowerdir=/run/agent:$work/root/usr:/usr" overlay /usr
printf 'root:x:0:0::/run:/bin/sh\nhacluster:x:189:189::/:/bin/false\n' >/run/passwd
printf 'root:x:0:\nhaclient:x:189:\n' >/run/group
for file in passwd group; do mount --bind "/run/$file" "/etc/$file"; done
rm -f "$work/fencer.log"
FENCER_LOG=$work/fencer.log python3 -B "$(dirname "$0")/test_agent.py" --verbose "$@"
