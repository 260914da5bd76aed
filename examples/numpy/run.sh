#!/usr/bin/env bash
# Five sites fit a linear model. The last one is hostile.
set -euo pipefail
cd "$(dirname "$0")"
source ../fleet.sh

serve
for site in 1 2 3 4 5; do
	robustgd client add "site-$site" >"creds/site-$site.json"
done
background python3 client.py creds/site-5.json --seed 5 --hostile
for site in 1 2 3 4; do
	background python3 client.py "creds/site-$site.json" --seed "$site"
done
wait_for_clients

robustgd status line
robustgd export line --out model.npy
