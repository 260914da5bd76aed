#!/bin/bash
# Boots Debian with a real systemd in QEMU, with no network device, and runs guest.sh there on the .deb.
# It needs an amd64 Debian with the packages qemu-system-x86, mmdebstrap, fakeroot, e2fsprogs and openssl.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The base system is fetched once. Delete the cache to get a newer one.
suite=bookworm packages=systemd,sudo,jq,busybox
cache=${XDG_CACHE_HOME:-$HOME/.cache}/robustgd-vmtest/$suite-$packages
if [ ! -d "$cache" ]; then
	mkdir -p "$work/base" "$(dirname "$cache")"
	mmdebstrap --quiet --variant=essential --include=$packages $suite "$work/base/root.tar"
	# The cloud kernel has NVMe and ext4 built in, so it needs no initrd.
	kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" && $2 ~ /^linux-image/ {print $2}')
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$kernel")
	dpkg-deb --fsys-tarfile "$work"/linux-image*.deb | tar -xO --wildcards './boot/vmlinuz*' >"$work/base/vmlinuz"
	mv "$work/base" "$cache"
fi

mkdir -p "$work/root/test"
for version in 1.0.0-rc1 1.0.0; do
	VERSION=$version OUT=$work/$version "$here/../build.sh" amd64 >/dev/null
	(cd "$work/$version" && sha256sum --check --quiet SHA256SUMS)
	cp "$work/$version"/*.deb "$work/root/test/$version.deb"
done
cp "$here/guest.sh" "$work/root/test"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=gw.lan -addext subjectAltName=DNS:gw.lan \
	-keyout "$work/root/test/key.pem" -out "$work/root/test/cert.pem" 2>/dev/null

cd "$work"
fakeroot sh -ec "
	tar -xf '$cache/root.tar' -C root
	cp '$here/guest.service' root/etc/systemd/system
	mke2fs -q -t ext4 -d root disk 1G >/dev/null"

# The kernel and systemd write to the first serial port, and guest.sh to the second.
timeout --foreground 20m qemu-system-x86_64 -accel tcg -m 1G -nodefaults -display none -nic none -no-reboot \
	-serial file:console -serial stdio -kernel "$cache/vmlinuz" \
	-drive file=disk,format=raw,if=none,id=root,cache=unsafe -device nvme,drive=root,serial=root \
	-append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check init=/lib/systemd/systemd systemd.unit=guest.service' \
	</dev/null | tee report || true

if ! grep -q '^PASS' report; then
	tail -n 30 console
	echo FAIL
	exit 1
fi
