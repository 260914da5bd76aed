#!/usr/bin/env bash
# The sensors preset with all 200 sensors, which sleep for a second in place of 15 minutes. The last one is faulty.
# Usage: run.sh [ROUNDS]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../fleet.sh"
cd "$(mktemp -d)"

robustgd init --preset sensors --config preset.toml >/dev/null
# Take free ports, and give the training an end.
sed -E 's/127\.0\.0\.1:[0-9]+/127.0.0.1:0/' preset.toml |
	awk -v rounds="${1:-60}" '{ print } /^\[model\.sensors\]/ { print "rounds = " rounds }' >robustgd.toml

serve
seq -f 'sensor-%03g' 200 >devices.txt
robustgd client add --from devices.txt --out creds >/dev/null
background micropython "$here/main.py" creds/sensor-001.json 1
for n in $(seq -w 2 199); do
	background micropython "$here/main.py" "creds/sensor-$n.json" 1 >/dev/null
done
background micropython "$here/main.py" creds/sensor-200.json 1 1000 >/dev/null
wait_for_clients

robustgd alerts
robustgd export sensors --out model.json
echo "The model and the daemon's log are in $PWD"
