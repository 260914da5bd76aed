import importlib
import signal
import sys

from .common import keep_heap_warm, say

if sys.argv[1:2] not in (["speed"], ["accuracy"], ["optimizers"]):
    say("usage: bench/compare.sh speed|accuracy|optimizers [--help]")
    sys.exit(2)

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
keep_heap_warm()
try:
    importlib.import_module(f"compare.{sys.argv[1]}.main").main(sys.argv[2:])
except KeyboardInterrupt:
    sys.exit(130)
