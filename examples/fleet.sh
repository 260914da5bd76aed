# Shared by the run.sh scripts: each runs a whole fleet on this machine, and stops it on the way out.

started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait' EXIT

# background COMMAND... starts a process that ends with the script.
background() {
	"$@" &
	started+=($!)
}

# await LOG COMMAND... returns once the command succeeds. If the process that was started last ends first, it shows its log and fails.
await() {
	until "${@:2}" >/dev/null 2>&1; do
		kill -0 $! 2>/dev/null || { cat "$1" >&2; exit 1; }
		sleep 0.1
	done
}

# serve starts a daemon on a fresh state folder, and returns once it answers.
serve() {
	rm -rf state creds
	mkdir -m 700 creds
	background robustgd serve 2>daemon.log
	await daemon.log robustgd status
}

# wait_for_clients waits for all that was started after the daemon, and fails if one of them does.
wait_for_clients() {
	for client in "${started[@]:1}"; do wait "$client"; done
}
