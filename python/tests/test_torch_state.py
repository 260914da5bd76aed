"""Whatever a module holds is trained, federated, kept at the site or refused by name."""

import asyncio
import copy
import itertools

import pytest
import safetensors.torch
import torch
from torch import nn

import robustgd
from harness import PLAIN_STEP
from robustgd.torch import keep_local, load, load_file, save, send_gradient, send_update

pytestmark = pytest.mark.torch

X = torch.linspace(-1, 2, 12).reshape(4, 3)
STEP = 0.1


@pytest.fixture
def transport():
    return "http"


def backward(model):
    (loss := (model(X) - 1).abs().square().mean()).backward()
    return loss


def step(model):
    model.zero_grad()
    backward(model)
    torch.optim.SGD(model.parameters(), lr=STEP).step()


def train(client, model):
    for r in client.rounds():
        load(r, model)
        send_gradient(r, model, backward(model))


def plain_file(model, path):
    safetensors.torch.save_file(model.state_dict(), path)


class Holder(nn.Linear):
    """A layer with one more buffer, which `forward` replaces by `update` of it."""

    def __init__(self, value, update=lambda held: held):
        super().__init__(3, 2)
        self.register_buffer("held", value)
        self.update = update

    def forward(self, x):
        self.held = self.update(self.held)
        return super().forward(x)


class Extra(nn.Linear):
    def __init__(self, extra):
        super().__init__(3, 2)
        self.extra = extra

    def get_extra_state(self):
        return copy.deepcopy(self.extra)

    def set_extra_state(self, state):
        self.extra = state

    def forward(self, x):
        if isinstance(self.extra, torch.Tensor):
            self.extra = self.extra + 1
        return super().forward(x)


class Complex(nn.Linear):
    def __init__(self):
        super().__init__(3, 2, dtype=torch.complex64)
        self.register_buffer("phase", torch.tensor(1 + 0j))

    def forward(self, x):
        self.phase = self.phase * 1j
        return super().forward(x * self.phase)


def two_layers():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 2))


MODELS = {
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(3, 3)),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
    "a running mean": lambda: Holder(torch.zeros(3), lambda mean: 0.5 * mean + X.mean(0)),
    "a tensor as extra state": lambda: Extra(torch.zeros(2)),
    "complex": Complex,
    "an empty buffer": lambda: Holder(torch.zeros(0, 3)),
    "a bool mask": lambda: Holder(torch.tensor([True, False])),
    "an infinite mask": lambda: Holder(torch.full((2, 2), -torch.inf).triu(1)),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("updates", [False, True], ids=["gradients", "updates"])
def test_a_site_ends_where_pytorch_alone_does(serve_model, join, caplog, build, updates):
    alone, model, final = build(), build(), build()
    daemon = serve_model(alone, rounds=3, optimizer=PLAIN_STEP | {"eta": 1.0 if updates else STEP})
    for r in join(daemon).rounds():
        load(r, model)
        step(alone)
        if updates:
            step(model)
            send_update(r, model)
        else:
            send_gradient(r, model, backward(model))
    load_file(daemon.export(".safetensors"), final)
    torch.testing.assert_close(final.state_dict(), alone.state_dict())
    assert not caplog.messages


@pytest.mark.parametrize(
    ("kind", "vectors"),
    [
        ("spectral norm", ["parametrizations.weight.0._u", "parametrizations.weight.0._v"]),
        ("old spectral norm", ["weight_u", "weight_v"]),
        ("weight norm", []),
    ],
)
def test_spectral_norm_is_known_in_a_plain_file(serve_model, join, kind, vectors):
    layout = join(serve_model(MODELS[kind](), plain_file)).latest().layout
    assert [tensor.name for tensor in layout if tensor.statistic] == vectors


def test_a_buffer_that_init_does_not_mark_is_refused_until_a_new_init_marks_it(serve_model, join, tmp_path):
    model = Holder(torch.zeros(()), lambda held: held + 1)
    daemon = serve_model(model, plain_file, rounds=2, optimizer=PLAIN_STEP | {"eta": STEP})
    with pytest.raises(robustgd.LayoutError, match=r"'held': the model changes this.*robustgd\.torch\.save"):
        train(join(daemon), model)

    daemon.kill()
    save(model, tmp_path / "start.safetensors")
    daemon.start()
    train(client := join(daemon, "b"), model)
    assert client.latest().tensors["held"] == 2, "the stored model is kept, and the change counts in full"


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: Extra({"version": 2}), "_extra_state"),
        (lambda: Holder(torch.tensor(0), lambda count: count + 1), "held"),
        (lambda: Holder(torch.tensor(False), torch.ones_like), "held"),
        (lambda: Holder(torch.eye(2).to_sparse()), "held"),
        (lambda: Holder(torch.ones(2).to(torch.float8_e4m3fn)), "held"),
    ],
    ids=["dict", "counter", "flag", "sparse", "float8"],
)
@pytest.mark.parametrize("declared", [False, True])
def test_what_cannot_be_averaged_is_named_once_unless_declared(serve_model, join, caplog, build, name, declared):
    model = build()
    if declared:
        keep_local(model, name)
    start = model.bias.detach().clone()
    train(join(serve_model(model, rounds=3)), model)
    assert not torch.equal(model.bias, start)
    assert [message.split(":")[0] for message in caplog.messages] == ([] if declared else [repr(name)])


@pytest.mark.parametrize("values", [torch.arange(6).reshape(2, 3).T, torch.tensor([True, False, False])])
@pytest.mark.parametrize("write", [save, plain_file, lambda model, path: save(model, path, frozen=False)])
def test_a_site_with_another_permutation_or_mask_is_refused(serve_model, join, tmp_path, values, write):
    r = join(serve_model(Holder(values.contiguous()), write)).latest()
    load(r, Holder(values))
    other, personal = Holder(values.flip(0)), Holder(values.flip(0))
    with pytest.raises(robustgd.LayoutError, match=r"'held': this differs.*load_file"):
        load(r, other)
    load_file(tmp_path / "start.safetensors", other)
    load(r, other)
    assert torch.equal(other.held, values)
    keep_local(personal, "held")
    load(r, personal)
    assert torch.equal(personal.held, values.flip(0))


def test_batch_norms_counter_may_differ(serve_model, join):
    start, model = two_layers(), two_layers()
    model(X)
    load(join(serve_model(start)).latest(), model)
    assert torch.equal(model[0].weight, start[0].weight)


def test_an_infinite_buffer_that_changes_is_refused(serve_model, join):
    model = Holder(torch.tensor(torch.inf), lambda least: least.minimum(X.min()))
    with pytest.raises(robustgd.LayoutError, match=r"'held' is not in the daemon's model.*keep_local"):
        train(join(serve_model(model, rounds=1)), model)


@pytest.mark.parametrize("in_init", [False, True])
def test_local_layers_stay_at_the_site(serve_model, join, in_init):
    def personal():
        model = two_layers()
        keep_local(model[1])
        keep_local(model, "2.b*")
        return model

    start, model = two_layers() if in_init else personal(), copy.deepcopy(personal())
    alone = copy.deepcopy(model)
    alone[0], alone[2].weight = copy.deepcopy((start[0], start[2].weight))
    client = join(serve_model(start, rounds=3))
    for r in client.rounds():
        load(r, model)
        step(model)
        step(alone)
        send_update(r, model)
    load(final := client.latest(), model)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    if in_init:
        assert (final.tensors["2.bias"] == start[2].bias.detach().numpy()).all()
    else:
        assert list(final.tensors) == ["0.bias", "0.weight", "2.weight"]
        with pytest.raises(robustgd.LayoutError, match=r"'1\.bias' is not in the daemon's model.*keep_local"):
            load(final, two_layers())


def test_refusals_name_the_tensor(tmp_path):
    with pytest.raises(robustgd.LayoutError, match="'haed' names nothing"):
        keep_local(two_layers(), "haed")
    tied, sparse = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(2, 2)
    tied[1].weight, sparse.weight = tied[0].weight, nn.Parameter(torch.eye(2).to_sparse())
    keep_local(tied[1])
    for model, message in [
        (tied, "'1.weight' is local, but tied to '0.weight'"),
        (sparse, "'weight' takes gradients"),
        (nn.LazyLinear(2), "'weight' is lazy"),
        (nn.Linear(2, 2, device="meta"), "'weight' is on the meta device"),
    ]:
        with pytest.raises(robustgd.LayoutError, match=message):
            save(model, tmp_path / "start.safetensors")
    keep_local(sparse, "weight")
    save(sparse, tmp_path / "start.safetensors")
    assert list(safetensors.torch.load_file(tmp_path / "start.safetensors")) == ["bias"]


def test_a_parameter_that_the_daemon_takes_for_a_buffer_is_refused(serve_model, join):
    model = nn.Linear(3, 2)
    model.held = nn.Parameter(torch.zeros(2))
    with pytest.raises(robustgd.LayoutError, match="'held': this takes gradients"):
        train(join(serve_model(Holder(torch.zeros(2)), rounds=1)), model)


def compiled(model):
    return torch.compile(model, backend="eager")


SITES = {
    "lazy": lambda: nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
    "compiled": lambda: compiled(two_layers()),
    "parallel": lambda: compiled(nn.DataParallel(two_layers())),
    "wrapped inside": lambda: nn.Sequential(compiled((m := two_layers())[0]), m[1], nn.DataParallel(m[2])),
}


@pytest.mark.parametrize("build", SITES.values(), ids=SITES)
def test_lazy_and_wrapped_models_have_the_plain_names(serve_model, join, tmp_path, build):
    alone, model = two_layers(), build()
    client = join(serve_model(alone, rounds=2, optimizer=PLAIN_STEP | {"eta": STEP}))
    train(client, model)
    step(alone), step(alone)
    load(client.latest(), model)
    save(model, tmp_path / "again.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "again.safetensors"), alone.state_dict())


def test_a_file_with_the_wrappers_names_works_too(serve_model, join):
    start, model = nn.DataParallel(two_layers()), nn.DataParallel(two_layers())
    load(join(serve_model(start, plain_file)).latest(), model)
    torch.testing.assert_close(model.state_dict(), start.state_dict())


def test_frozen_parameters_can_be_left_out(serve_model, join):
    model = two_layers()
    model[:2].requires_grad_(False)
    client = join(serve_model(model, lambda model, path: save(model, path, frozen=False), rounds=1))
    train(client, model)
    assert list(client.latest().tensors) == ["1.running_mean", "1.running_var", "2.bias", "2.weight"]


def test_another_default_device(serve_model, join, cleanup):
    alone, model, final = two_layers(), two_layers(), two_layers()
    cleanup.callback(torch.set_default_device, None)
    torch.set_default_device("meta")
    daemon = serve_model(alone, rounds=1, optimizer=PLAIN_STEP | {"eta": STEP})
    train(join(daemon), model)
    load_file(daemon.export(".safetensors"), final)
    torch.set_default_device(None)
    step(alone)
    torch.testing.assert_close(final.state_dict(), alone.state_dict() | {"1.num_batches_tracked": torch.tensor(0)})


@pytest.mark.parametrize("transport", ["nats", "http"])
def test_a_round_comes_again_after_a_scalers_overflow(serve_model, join):
    alone, model = nn.Linear(3, 2), nn.Linear(3, 2)
    client = join(serve_model(alone, rounds=2, optimizer=PLAIN_STEP | {"eta": STEP}))
    scaler, optimizer, seen = torch.amp.GradScaler("cpu", 2.0**20), torch.optim.SGD(model.parameters()), []
    for r in client.rounds():
        seen.append(r.number)
        load(r, model)
        with torch.autocast("cpu", torch.float16):
            loss = (model(X).float() - 1).square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        send_gradient(r, model, loss)
        scaler.update()
    assert seen.count(0) > 2
    step(alone), step(alone)
    load(client.latest(), model)
    torch.testing.assert_close(model.state_dict(), alone.state_dict(), rtol=0, atol=1e-3)


@pytest.mark.parametrize(("loss", "tries"), [(1.0, 33), (torch.nan, 1)])
def test_a_gradient_that_is_never_finite_is_refused(serve_model, loss, tries):
    model, attempts = nn.Linear(3, 2), itertools.count()
    daemon = serve_model(model)

    async def site():
        async with robustgd.connect_async("m", daemon.enrol("a")) as client:
            async for r in client.rounds():
                next(attempts)
                load(r, model)
                (model.bias.sum() * torch.inf).backward()
                await send_gradient(r, model, loss)

    with pytest.raises(robustgd.Refused, match="in 'bias', is inf"):
        asyncio.run(site())
    assert next(attempts) == tries
