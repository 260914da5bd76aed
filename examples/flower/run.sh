#!/usr/bin/env bash
# A Flower SuperLink and six SuperNodes. One node returns NaN, one a wrong shape, and one poisoned weights.
set -euo pipefail
cd "$(dirname "$0")"
source ../fleet.sh
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_HOME="$PWD/state/flower"

python3 -m line_app.server
serve
robustgd client add flower --role relay >creds/relay.json

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
port=$(free_port)
mkdir "$FLWR_HOME"
cat >"$FLWR_HOME/config.toml" <<END
[superlink]
default = "example"

[superlink.example]
address = "127.0.0.1:$port"
insecure = true
END
background flower-superlink --insecure --disable-runtime-dependency-installation --port "$port" >superlink.log 2>&1
until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
	kill -0 $! 2>/dev/null || { cat superlink.log >&2; exit 1; }
	sleep 0.2
done

faults=(none none none nan shape poison)
for node in "${!faults[@]}"; do
	background flower-supernode --insecure --superlink "127.0.0.1:$port" --host 127.0.0.1 --port "$(free_port)" \
		--node-config "seed=$node fault='${faults[node]}'" >"node-$node.log" 2>&1
done
flwr run . --stream --run-config "creds='$PWD/creds/relay.json'"

robustgd status global
robustgd export global --out model.safetensors
