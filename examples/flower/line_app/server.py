"""The ServerApp. Run as a module, it writes the daemon's `init` file."""

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp

from robustgd.flower import RobustGD, save

from .client import TRUE_WEIGHTS

app = ServerApp()


def initial_arrays() -> ArrayRecord:
    return ArrayRecord([np.zeros(TRUE_WEIGHTS.size)])


@app.main()
def main(grid: Grid, context: Context) -> None:
    # Without robustgd: FedAvg(min_train_nodes=6, fraction_evaluate=0)
    strategy = RobustGD("global", str(context.run_config["creds"]), min_train_nodes=6, fraction_evaluate=0)
    result = strategy.start(grid, initial_arrays(), num_rounds=int(context.run_config["rounds"]))

    [weights] = result.arrays.to_numpy_ndarrays()
    print(f"every weight is within {np.abs(weights - TRUE_WEIGHTS).max():.4f} of the truth")


if __name__ == "__main__":
    save(initial_arrays(), "start.safetensors")
