#!/bin/bash
# Unpacks the images that build.sh has left in a folder, and runs them: amd64 under runc, in a network of its own,
# and arm64 under emulation. It needs root on amd64, and the Debian packages umoci, runc, qemu-user and jq.
#
#   container/test.sh [bin/dist]
set -euo pipefail
dist=${1:-$(dirname "$0")/../bin/dist}
work=$(mktemp -d)
runc() { command runc --root "$work/runc" "$@"; }
trap 'runc delete --force daemon 2>/dev/null || true; rm -r "$work"' EXIT

for arch in amd64 arm64; do
	mkdir "$work/$arch.layout"
	tar -C "$work/$arch.layout" -xf "$dist"/robustgd_*_oci_$arch.tar
	umoci unpack --image "$work/$arch.layout:robustgd" "$work/$arch"
	jq -e '.process.user.uid == 65532' "$work/$arch/config.json" >/dev/null
	grep -q 'nats-io/nats-server' "$work/$arch/rootfs/usr/share/doc/robustgd/NOTICES"
done
qemu-aarch64 "$work/arm64/rootfs/usr/bin/robustgd" check --config "$work/arm64/rootfs/etc/robustgd/robustgd.toml" >/dev/null

# An engine fills a new volume from the image, owner included. The rest stays read-only.
cd "$work/amd64"
cp -a rootfs/var/lib/robustgd volume
jq '.process.terminal = false | .root.readonly = true |
	(.mounts[] | select(.destination == "/var/lib/robustgd")) += {type: "bind", source: "volume", options: ["bind"]}' config.json >changed.json
mv changed.json config.json

robustgd() { runc exec daemon robustgd "$@"; }
start() {
	runc run daemon </dev/null 2>>log &
	for _ in $(seq 300); do
		robustgd status >/dev/null 2>&1 && return
		sleep 0.1
	done
	cat log
	return 1
}
stop() {
	runc kill daemon TERM
	wait $!
}

start
robustgd client add site-a | jq -e '.password and .ca' >/dev/null
robustgd pause example >/dev/null
stop
start
robustgd client list | grep site-a >/dev/null
robustgd status example --json | jq -e '.state == "paused"' >/dev/null
stop
[ "$(find volume ! -uid 65532)" = "" ]
echo "The images run, as the user 65532, and keep their state."
