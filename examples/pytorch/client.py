"""One of ten sites. In each round it trains on some of its own 6,000 images, and sends what changed."""

import argparse

import torch
from torch.nn.functional import cross_entropy

import fashion
import robustgd
import robustgd.torch

SITES, BATCH, BATCHES_A_ROUND = 10, 32, 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("creds", help="the file that `robustgd client add` printed")
    parser.add_argument("site", type=int, choices=range(SITES), help="chooses this site's images")
    parser.add_argument(
        "--attack", choices=["labels", "reverse"], help="learn wrong labels, or send -10 times the update"
    )
    args = parser.parse_args()

    torch.manual_seed(args.site)
    images, labels = fashion.read("train", slice(args.site, None, SITES))
    if args.attack == "labels":
        labels = 9 - labels
    model = fashion.network()

    with robustgd.connect(model="fashion", creds=args.creds) as client:
        for r in client.rounds():
            robustgd.torch.load(r, model)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.02 * 0.95**r.number, momentum=0.9)
            for batch in torch.split(torch.randperm(len(labels)), BATCH)[:BATCHES_A_ROUND]:
                optimizer.zero_grad()
                loss = cross_entropy(model(images[batch]), labels[batch])
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()

            if args.attack == "reverse":
                trained = model.state_dict()
                r.send({name: -10 * (start - trained[name].numpy()) for name, start in r.tensors.items()})
            else:
                robustgd.torch.send_update(r, model, loss)
            if args.site == 0:
                print(f"round {r.number}: loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
