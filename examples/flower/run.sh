#!/usr/bin/env bash
# A Flower SuperLink and six SuperNodes. One node returns NaN, one a wrong shape, and one poisoned weights.
set -euo pipefail
cd "$(dirname "$0")"
source ../fleet.sh
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_HOME="$PWD/state/flower"

python3 -m line_app.server
serve
robustgd client add flower --role relay >creds/relay.json

is_open() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# free_port prints a port below those of outgoing connections, one of which could take it before Flower does.
free_port() {
	local port
	while port=$((10000 + RANDOM % 20000)) && is_open "$port"; do :; done
	echo "$port"
}

# start NAME PORT COMMAND... returns once the command listens. Flower would wait for ever for a node that has died.
start() {
	background "${@:3}" --port "$2" >"$1.log" 2>&1
	await "$1.log" is_open "$2"
}

port=$(free_port)
mkdir "$FLWR_HOME"
cat >"$FLWR_HOME/config.toml" <<END
[superlink]
default = "example"

[superlink.example]
address = "127.0.0.1:$port"
insecure = true
END
start superlink "$port" flower-superlink --insecure --disable-runtime-dependency-installation

faults=(none none none nan shape poison)
for node in "${!faults[@]}"; do
	start "node-$node" "$(free_port)" flower-supernode --insecure --superlink "127.0.0.1:$port" --host 127.0.0.1 \
		--node-config "seed=$node fault='${faults[node]}'"
done
flwr run . --stream --run-config "creds='$PWD/creds/relay.json'"

robustgd status global
robustgd export global --out model.safetensors
