import asyncio
import copy
from collections import OrderedDict

import pytest
import safetensors.torch
import torch
from torch import nn

import robustgd
from harness import PLAIN_STEP, eventually
from robustgd.torch import load, save, send_gradient, send_update

pytestmark = pytest.mark.torch


def exported(daemon):
    return safetensors.torch.load_file(daemon.export(".safetensors"))


def layers(**sizes):
    return nn.Sequential(OrderedDict((name, nn.Linear(*size)) for name, size in sizes.items()))


class Awkward(nn.Module):
    """Tied, sparse, frozen and unused parameters, and buffers of both kinds."""

    def __init__(self):
        super().__init__()
        self.embed, self.sparse = nn.Embedding(5, 4), nn.Embedding(5, 4, sparse=True)
        self.frozen, self.unused = nn.Linear(4, 4).requires_grad_(False), nn.Linear(2, 2)
        self.norm, self.head = nn.BatchNorm1d(4), nn.Linear(4, 5)
        self.head.weight = self.embed.weight
        self.temperature = nn.Parameter(torch.tensor(2.0))
        self.register_buffer("constant", torch.tensor([0.5]))

    def loss(self):
        tokens = torch.arange(5)
        hidden = self.norm(self.frozen(self.embed(tokens) + self.sparse(tokens)))
        return nn.functional.cross_entropy(self.head(hidden) * self.constant / self.temperature, tokens)

    def step(self):
        self.zero_grad()
        self.loss().backward()
        with torch.no_grad():
            for parameter in self.parameters():
                if parameter.grad is not None:
                    parameter -= 0.1 * parameter.grad


@pytest.mark.parametrize("write", [save, safetensors.torch.save_model], ids=["both tied names", "one tied name"])
@pytest.mark.parametrize("local_steps", [0, 3], ids=["gradients", "updates"])
def test_one_client_trains_as_pytorch_alone_would(serve_model, join, write, local_steps):
    alone = Awkward()
    daemon = serve_model(alone, write, rounds=4, optimizer=PLAIN_STEP | {"eta": 1.0 if local_steps else 0.1})
    client, model = join(daemon), Awkward()
    for r in client.rounds():
        load(r, model)
        if local_steps:
            for _ in range(local_steps):
                model.step()
            send_update(r, model)
        else:
            (loss := model.loss()).backward()
            send_gradient(r, model, loss)
    for _ in range(4 * max(local_steps, 1)):
        alone.step()
    load(client.latest(), model)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    if write is save:
        Awkward().load_state_dict(exported(daemon))


def test_tensors_are_matched_by_name(serve_model, join):
    start = layers(a=(2, 2), b=(2, 2))
    daemon = serve_model(start, rounds=1)
    model = layers(b=(2, 2), a=(2, 2))
    for r in join(daemon).rounds():
        load(r, model)
        model.a.bias.sum().backward()
        send_gradient(r, model)
    expected = start.state_dict()
    torch.testing.assert_close(exported(daemon), expected | {"a.bias": expected["a.bias"] - 1})


def test_a_list_of_layers_is_not_taken_for_the_flat_vector(serve_model, join):
    model = nn.Sequential(OrderedDict((name, nn.Linear(2, 2, bias=False)) for name in "ba"))
    r = next(join(serve_model(model)).rounds())
    with pytest.raises(robustgd.LayoutError, match="by name"):
        r.send([parameter.detach().numpy() for parameter in model.parameters()])


def test_an_unknown_wrapper_shows_its_prefix(serve_model, join):
    model = layers(a=(2, 2), b=(2, 2), c=(2, 2))
    r = next(join(serve_model(model)).rounds())
    with pytest.raises(robustgd.LayoutError, match=r"'a.bias' is missing; 'module.a.bias' is not in"):
        load(r, nn.ModuleDict({"module": model}))


def test_a_mismatch_names_the_tensor(serve_model, join):
    r = next(join(serve_model(layers(a=(2, 3), b=(3, 1)))).rounds())
    for model, message in [
        (layers(a=(2, 3)), "'b.weight' is missing"),
        (layers(a=(2, 3), b=(3, 1), c=(1, 1)), "'c.weight' is not in the daemon's model"),
        (layers(a=(2, 3), b=(1, 3)), r"'b.weight' has shape \[3, 1\], but the daemon's has \[1, 3\]"),
    ]:
        for call in load, send_update:
            with pytest.raises(robustgd.LayoutError, match=message):
                call(r, model)


def test_the_daemon_need_not_hold_frozen_parameters(serve_model, join):
    adapter, model = layers(b=(3, 1)), layers(a=(2, 3), b=(3, 1))
    model.a.requires_grad_(False)
    load(join(serve_model(adapter)).latest(), model)
    assert torch.equal(model.b.weight, adapter.b.weight)


def test_forgetting_backward_is_an_error(serve_model, join):
    model = layers(a=(2, 3))
    model(torch.ones(2)).sum().backward()
    r = next(join(serve_model(model)).rounds())
    load(r, model)
    with pytest.raises(robustgd.Error, match="backward"):
        send_gradient(r, model)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_rounding_to_the_models_type_is_no_update(serve_model, join, dtype):
    start = layers(a=(8, 8))
    daemon = serve_model(start, rounds=1)
    model = copy.deepcopy(start).to(dtype)
    for r in join(daemon).rounds():
        load(r, model)
        send_update(r, model)
    torch.testing.assert_close(exported(daemon), start.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("method", ["advgd", "gd", "heavy-ball", "agd", "tmm", "ra-tmm", "ra-agd", "sapd"])
def test_batch_norm_is_learnt_and_stays_valid(serve_model, join, method):
    model = nn.BatchNorm1d(2, momentum=0.5)
    model.num_batches_tracked.fill_(2**53 + 1)
    daemon = serve_model(model, rounds=30, optimizer={"method": method, "smoothness": 4.0, "convexity": 0.04})
    batch = torch.tensor([[2.9, -1.1], [3.0, -1.0], [3.1, -0.9]])
    for r in join(daemon).rounds():
        assert r.tensors["running_var"].min() >= 0
        load(r, model)
        (loss := model(batch).square().mean()).backward()
        send_gradient(r, model, loss)
    final = exported(daemon)
    torch.testing.assert_close(final["running_mean"], torch.tensor([3.0, -1.0]))
    torch.testing.assert_close(final["running_var"], torch.tensor([0.01, 0.01]))
    assert (final["num_batches_tracked"].shape, final["num_batches_tracked"].item()) == ((), 2**53 + 1)


def test_the_same_calls_work_under_asyncio(serve_model):
    model = layers(a=(1, 1))
    start, daemon = model.a.bias.item(), serve_model(model, rounds=2)

    async def site():
        async with robustgd.connect_async("m", daemon.enrol("a")) as client:
            async for r in client.rounds():
                load(r, model)
                model.a.bias.sum().backward()
                await send_gradient(r, model)

    asyncio.run(site())
    assert exported(daemon)["a.bias"].item() == pytest.approx(start - 2)


@pytest.mark.parametrize("send", [send_gradient, send_update])
def test_examples_weigh_what_is_sent(serve_model, join, send):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    daemon = serve_model(model, clients=2, min_clients=2, rounds=1, claimed_weights=True)
    clients = [join(daemon, name) for name in "ab"]
    for client, examples, change in zip(clients, (100, 300), (4.0, 8.0), strict=True):
        r = next(iter(client.rounds()))
        model.weight.data, model.weight.grad = torch.tensor([[change]]), torch.tensor([[-change]])
        send(r, model, examples=examples)
    eventually(lambda: daemon.status()["state"] == "finished")
    assert exported(daemon)["weight"].item() == pytest.approx(7)


@pytest.mark.filterwarnings("error")
def test_a_loss_and_a_figure_may_require_a_gradient(serve, join):
    daemon = serve()
    figure = torch.tensor(0.25, requires_grad=True)
    torch.set_warn_always(True)
    try:
        with robustgd.connect("m", daemon.enrol("judge", "--role", "evaluator")) as judge:
            next(judge.rounds()).report(accuracy=figure)
        next(join(daemon).rounds()).send([1, 2, 3], loss=figure)
    finally:
        torch.set_warn_always(False)
    eventually(lambda: daemon.status().get("loss") == 0.25)
