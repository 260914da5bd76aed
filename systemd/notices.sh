#!/bin/sh
# Prints the licence notices of all that is built into the binary.
set -eu
cd "$(dirname "$0")/.."

# notice TITLE FILE...
notice() {
	printf '\n======== %s\n\n' "$1"
	[ $# -gt 1 ] || { echo "$0: $1 has no licence file" >&2; exit 1; }
	shift
	cat "$@"
}

echo "robustgd contains the following work of others."
# Some distributions move Go's licence out of its tree. Its golang.org/x modules have the same one.
notice "The Go runtime and standard library, $(go env GOVERSION)" "$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE"
modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/robustgd)
echo "$modules" | sort -u | while read -r path version dir; do
	cd "$dir"
	# Packages inside a module can have licences of their own.
	# shellcheck disable=SC2046
	notice "$path $version" $(find . -type f ! -name '*.go' \( -iname 'licen[cs]e*' -o -iname '*-licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -path './licenses/*' \) | sort)
done
notice "The Go fonts" "$(go list -m -f '{{.Dir}}' golang.org/x/image)/font/gofont/ttfs/README"
sed -n '/^package/q; 3,$s|^// ||p' internal/sim/digits/digits.go | notice "The handwritten digits of the demo" -
