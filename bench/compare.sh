#!/bin/sh
# Compares robustgd with Flower and ByzFL: bench/compare.sh speed|accuracy|optimizers [--help]
# The first run installs them into bench/.work/venv, unless $BENCH_PYTHON names an interpreter that has them.
set -eu
bench=$(cd "$(dirname "$0")" && pwd)

if [ -z "${BENCH_PYTHON:-}" ]; then
	venv=$bench/.work/venv
	BENCH_PYTHON=$venv/bin/python
	if ! cmp -s "$bench/requirements.txt" "$venv/requirements.txt"; then
		echo "Installing the peers into $venv" >&2
		python3 -m venv "$venv"
		"$BENCH_PYTHON" -m pip install --quiet -r "$bench/requirements.txt" -e "$bench/../python" >&2
		cp "$bench/requirements.txt" "$venv/"
	fi
fi

export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
# OpenBLAS is to choose its best kernels, whatever the caller's environment says.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
PYTHONPATH=$bench:$bench/../python/src exec "$BENCH_PYTHON" -m compare "$@"
