#!/usr/bin/env bash
# Ten sites train a CNN on Fashion-MNIST. The last two are hostile.
set -euo pipefail
cd "$(dirname "$0")"
source ../fleet.sh
export OMP_NUM_THREADS=1  # the sites share this machine's cores

python3 fashion.py init start.safetensors
serve
for site in {0..9}; do
	robustgd client add "site-$site" >"creds/site-$site.json"
done
for site in {0..7}; do
	background python3 client.py "creds/site-$site.json" "$site"
done
background python3 client.py creds/site-8.json 8 --attack labels
background python3 client.py creds/site-9.json 9 --attack reverse
wait_for_clients

robustgd status fashion
robustgd export fashion --out model.safetensors
python3 fashion.py score model.safetensors
