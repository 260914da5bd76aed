#!/bin/sh
# Builds an OCI image archive of each Linux binary that systemd/build.sh has left in a folder.
# It needs the Debian packages umoci and ca-certificates, and no container engine.
#
#   container/build.sh [bin/dist]
set -eu
umask 022
top=$(cd "$(dirname "$0")/.." && pwd)
cd "${1:-$top/bin/dist}"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
user=65532

set -- robustgd_*_linux_*
[ -f "$1" ] || { echo "$0: $PWD has no binary; run systemd/build.sh first" >&2; exit 2; }
for binary; do
	arch=${binary##*_} version=${binary#robustgd_}
	version=${version%_linux_*} root=$work/$binary/root layout=$work/$binary/layout
	[ "$arch" != armv7 ] || continue
	install -D -m 755 "$binary" "$root/usr/bin/robustgd"
	install -D -m 644 "$top/container/robustgd.toml" "$root/etc/robustgd/robustgd.toml"
	install -d "$root/usr/share/doc/robustgd" "$root/var/lib"
	install -m 644 NOTICES "$root/usr/share/doc/robustgd"
	install -d "$root/etc/ssl/certs" # for an upstream or a notify URL with a public certificate
	cat /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
	install -m 644 /usr/share/doc/ca-certificates/copyright "$root/usr/share/doc/robustgd/ca-certificates.copyright"
	install -d -m 1777 "$root/tmp"
	echo "robustgd:x:$user:$user::/var/lib/robustgd:/sbin/nologin" >"$root/etc/passwd"
	echo "robustgd:x:$user:" >"$root/etc/group"
	tar -C "$root" -cf "$root.tar" --sort=name --numeric-owner --owner=0 --group=0 etc tmp usr var
	install -d -m 700 "$root/var/lib/robustgd"
	tar -C "$root" -rf "$root.tar" --numeric-owner --owner=$user --group=$user var/lib/robustgd

	image=$layout:robustgd
	umoci init --layout "$layout"
	umoci new --image "$image"
	umoci raw add-layer --image "$image" "$root.tar"
	umoci config --image "$image" --os linux --architecture "$arch" --config.user $user:$user \
		--config.entrypoint /usr/bin/robustgd --config.cmd serve --config.env PATH=/usr/bin --config.workingdir / \
		--config.volume /var/lib/robustgd --config.exposedports 4222/tcp \
		--config.label org.opencontainers.image.title=robustgd --config.label org.opencontainers.image.version="$version"
	umoci gc --layout "$layout"
	archive=robustgd_${version}_oci_$arch.tar
	tar -C "$layout" -cf "$archive" --numeric-owner --owner=0 --group=0 .
	sha256sum "$archive" | tee -a SHA256SUMS
done
