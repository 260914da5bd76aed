import asyncio
import json

import numpy as np
import pytest

import robustgd
from harness import in_background

MOMENTUM = {"method": "agd", "step": 0.1, "beta": 0.9}
SIZE = 100_000  # several frames


def train(site, rounds):
    for _, r in zip(range(rounds), site.rounds(), strict=False):
        r.send(np.ones(SIZE))
    return site.latest()


def exported(daemon, *options):
    daemon.run("export", "m", "--out", "model.npy", *options)
    return np.load(daemon.folder / "model.npy").astype(np.float32)


@pytest.mark.parametrize("compression", ["none", "4bit"])
def test_a_slow_evaluator_scores_the_model_itself_and_gets_the_final_one(serve, compression):
    settings = {"evaluation.metric": "accuracy", "compression": compression}
    daemon = serve(size=SIZE, rounds=8, optimizer=MOMENTUM, **settings)
    with (
        robustgd.connect("m", daemon.enrol("site")) as site,
        robustgd.connect("m", daemon.enrol("judge", "--role", "evaluator")) as judge,
    ):
        look_ahead = train(site, 2)
        models = judge.rounds()
        early = next(models)
        np.testing.assert_array_equal(early.params, exported(daemon))
        assert not np.array_equal(early.params, look_ahead.params)
        final = train(site, 7)
        early.report({"top/5": np.float32(1)}, accuracy=0.91)
        [last] = [r for r in models if r.report(accuracy=0.5) is None]
    assert (early.number, last.number) == (2, 8)
    np.testing.assert_array_equal(final.params, exported(daemon))
    np.testing.assert_array_equal(last.params, final.params)
    np.testing.assert_array_equal(early.params, exported(daemon, "--best"))
    rows = map(json.loads, daemon.run("history", "m", "--json").splitlines())
    scored = {row["round"]: row["metrics"] for row in rows if "metrics" in row}
    assert scored == {2: {"accuracy": 0.91, "top/5": 1}, 8: {"accuracy": 0.5}}


def test_mistakes_are_named_and_a_restart_brings_the_model_again(serve):
    daemon = serve()
    with robustgd.connect("m", daemon.enrol("site")) as site, pytest.raises(robustgd.Error, match="--role evaluator"):
        next(site.rounds()).report(accuracy=1)
    with robustgd.connect("m", daemon.enrol("judge", "--role", "evaluator")) as judge:
        models = judge.rounds()
        r = next(models)
        with pytest.raises(robustgd.Error, match="sends no gradients"):
            r.send([1, 2, 3])
        for figures, code in ({"accuracy": np.nan}, "non_finite"), ({"accuracy": "1"}, "malformed"), ({}, "malformed"):
            with pytest.raises(robustgd.Refused) as refusal:
                r.report(figures)
            assert refusal.value.code == code
        daemon.kill()
        daemon.start()
        r.report(late=1)
        next(models).report(accuracy=0.5)
    assert daemon.status()["evaluation"]["metrics"] == {"accuracy": 0.5, "late": 1}


def test_an_anonymous_evaluator_under_asyncio(serve):
    daemon = serve(nats={"anonymous": True})

    async def evaluate():
        async with robustgd.connect_async("m", url=daemon.url, evaluator=True) as judge:
            await (await anext(judge.rounds())).report(accuracy=0.25)

    asyncio.run(evaluate())
    assert daemon.status()["evaluation"]["metrics"] == {"accuracy": 0.25}


def test_a_waiting_client_follows_a_reset(serve):
    daemon = serve(rounds=3)
    with robustgd.connect("m", daemon.enrol("site")) as site:
        rounds = site.rounds()
        next(rounds).send([5, 5, 5])
        next(rounds)
        waiting = in_background(lambda: [r.send([1, 1, 1]) for r in rounds if r.params[0] > -5])
        daemon.run("reset", "m")
        waiting.result(60)
        assert site.latest().params.tolist() == [-3, -3, -3]


@pytest.mark.parametrize("compression", ["none", "4bit"])
def test_patience_ends_every_loop_on_the_model_itself(serve, compression):
    settings = {"evaluation.metric": "accuracy", "evaluation.patience": 3, "compression": compression}
    daemon = serve(size=SIZE, optimizer=MOMENTUM, **settings)
    with (
        robustgd.connect("m", daemon.enrol("site")) as site,
        robustgd.connect("m", daemon.enrol("judge", "--role", "evaluator")) as judge,
    ):
        training = in_background(train, site, 10**9)
        for r in judge.rounds():
            r.report(accuracy=-r.number)
        np.testing.assert_array_equal(training.result(60).params, exported(daemon))
    assert daemon.status()["evaluation"]["unimproved"] == 3
