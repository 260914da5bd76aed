"""Scores each round's adapter on text that no site has, so that the daemon can keep the best."""

import sys

import language
import robustgd
import robustgd.torch

model, rows = language.with_adapter(), language.share(language.SITES)[::40]
with robustgd.connect(model="lora", creds=sys.argv[1]) as client:
    for r in client.rounds():
        robustgd.torch.load(r, model)
        r.report(perplexity=(perplexity := language.perplexity(model, rows)))
        print(f"round {r.number}: perplexity {perplexity:.1f}", flush=True)
