#!/usr/bin/env bash
# Five sites fine-tune LoRA adapters of distilgpt2, and an evaluator scores them. The last site is a poisoner.
set -euo pipefail
cd "$(dirname "$0")"
source ../fleet.sh
export OMP_NUM_THREADS=1  # the sites share this machine's cores

python3 language.py init start
serve
robustgd client add judge --role evaluator >creds/judge.json
for site in {0..4}; do
	robustgd client add "site-$site" >"creds/site-$site.json"
done
background python3 evaluator.py creds/judge.json
for site in {0..3}; do
	background python3 client.py "creds/site-$site.json" "$site"
done
background python3 client.py creds/site-4.json 4 --poison
wait_for_clients

robustgd status lora
mkdir -p adapter
cp start/adapter_config.json adapter/
robustgd export lora --best --out adapter/adapter_model.safetensors
python3 language.py score adapter
