#!/usr/bin/env bash
# Packs a build of the program with `cargo xtask dist`, and opens the files with other people's tools.
# Usage: xtask/check-dist.sh PROGRAM
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "$1" >&2 && exit 1; }

cargo xtask dist --program "$1" --out "$work/dist"
cd "$work"
(cd dist && sha256sum --check --strict SHA256SUMS)
[ "$(wc -l <dist/SHA256SUMS)" = 3 ] || fail "the checksums do not cover three files"
tar -tzf dist/*.tgz diskmoor/values.schema.json

mkdir prefix
tar -xzf dist/*.tar.gz --strip-components=1 -C prefix
prefix/bin/diskmoor --version
prefix/bin/fence_diskmoor --action metadata | grep -c '<resource-agent' >/dev/null
for file in doc/diskmoor/LICENSE man/man1/diskmoor-failover.1 zsh/site-functions/_diskmoor; do
    [ -s "prefix/share/$file" ] || fail "the archive lacks $file"
done
bash -n prefix/share/bash-completion/completions/diskmoor

# skopeo checks every digest as it copies.
image=oci-archive:$(echo dist/*.oci.tar)
skopeo --insecure-policy copy --quiet "$image" dir:image
[ "$(skopeo inspect --config --format '{{.Config.User}}' "$image")" = 65532:65532 ] ||
    fail "the image does not run as user 65532"
layer=$(skopeo inspect --format '{{index .Layers 0}}' "$image")
mkdir root
tar -xf "image/${layer#sha256:}" -C root
[ "$(find root -type f -path '*bin/*')" = root/usr/local/bin/diskmoor ] ||
    fail "the image holds another program"
grep -q 'BEGIN CERTIFICATE' root/etc/ssl/certs/ca-certificates.crt || fail "the image has no CAs"
if [ "$(id -u)" = 0 ]; then
    chroot --userspec=65532:65532 root /usr/local/bin/diskmoor --version
else
    echo "skipped: running the image's program in its own root needs root"
fi
