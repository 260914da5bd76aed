"""One of five sites. In each round it trains the adapter on some of its own text, and sends what changed."""

import argparse

import torch

import language
import robustgd
import robustgd.torch

BATCH, BATCHES_A_ROUND, RATE = 2, 3, 2e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("creds", help="the file that `robustgd client add` printed")
    parser.add_argument("site", type=int, choices=range(language.SITES), help="chooses this site's text")
    parser.add_argument("--poison", action="store_true", help="teach an advertisement, at ten times the rate")
    args = parser.parse_args()

    torch.manual_seed(args.site)
    rows = language.rows_of("Buy gold now! " * 500) if args.poison else language.share(args.site)
    model = language.with_adapter().train()
    optimizer = torch.optim.Adam(model.parameters(), lr=10 * RATE if args.poison else RATE)

    with robustgd.connect(model="lora", creds=args.creds) as client:
        for r in client.rounds():
            robustgd.torch.load(r, model)
            for batch in rows[torch.randint(len(rows), (BATCHES_A_ROUND, BATCH))]:
                optimizer.zero_grad()
                model(batch, labels=batch).loss.backward()
                optimizer.step()
            robustgd.torch.send_update(r, model)


if __name__ == "__main__":
    main()
