"""One site of a least-squares fit. Each site draws its own noisy samples of the same 20 weights."""

import argparse

import numpy as np

import robustgd

TRUE_WEIGHTS = np.linspace(-1, 1, 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("creds", help="the file that `robustgd client add` printed")
    parser.add_argument("--seed", type=int, default=0, help="chooses this site's data")
    parser.add_argument("--hostile", action="store_true", help="send the gradient times -100")
    args = parser.parse_args()

    random = np.random.default_rng(args.seed)
    x = random.normal(size=(500, TRUE_WEIGHTS.size))
    y = x @ TRUE_WEIGHTS + random.normal(scale=0.1, size=len(x))

    with robustgd.connect(model="line", creds=args.creds) as client:
        for r in client.rounds():
            residual = x @ r.params - y
            gradient = x.T @ residual / len(x)
            r.send(-100 * gradient if args.hostile else gradient, loss=np.mean(residual**2) / 2)
        error = np.abs(client.latest().params - TRUE_WEIGHTS).max()
    print(f"{client.name}: every weight is within {error:.4f} of the truth")


if __name__ == "__main__":
    main()
