"""Adapters, to and from PEFT's own files."""

import copy

import peft
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn

import robustgd
from harness import PLAIN_STEP
from robustgd.torch import load, load_file, save, send_gradient

pytestmark = pytest.mark.peft

TOKENS = torch.arange(12).reshape(2, 6)
ADAPTER = "adapter_model.safetensors"


@pytest.fixture
def transport():
    return "http"


def base():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config).eval()


def lora(**options):
    return peft.LoraConfig(task_type="CAUSAL_LM", r=2, fan_in_fan_out=True, **options)


def added():
    (model := base()).add_adapter(lora())
    return model


MODELS = {
    "lora": lambda: peft.get_peft_model(base(), lora()),
    "dora": lambda: peft.get_peft_model(base(), lora(use_dora=True)),
    "with a whole layer": lambda: peft.get_peft_model(base(), lora(modules_to_save=["ln_f"])),
    "ia3": lambda: peft.get_peft_model(base(), peft.IA3Config(task_type="CAUSAL_LM", fan_in_fan_out=True)),
    "prompt tuning": lambda: peft.get_peft_model(
        base(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    ),
    "add_adapter": added,
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("ours", [True, False], ids=["from save", "from save_pretrained"])
def test_an_export_is_an_adapter_that_peft_loads(serve, join, tmp_path, build, ours):
    alone, model, folder = build().eval(), build().eval(), tmp_path / "adapter"
    alone.save_pretrained(folder)
    if ours:
        theirs = copy.deepcopy(safetensors.torch.load_file(folder / ADAPTER))
        save(alone, folder / ADAPTER)
        torch.testing.assert_close(safetensors.torch.load_file(folder / ADAPTER), theirs)
    daemon = serve(init=folder / ADAPTER, rounds=3, optimizer=PLAIN_STEP)
    for r in join(daemon).rounds():
        load(r, model)
        model(TOKENS, labels=TOKENS).loss.backward()
        send_gradient(r, model)
    before, optimizer = alone(TOKENS).logits, torch.optim.SGD(alone.parameters(), lr=1.0)
    for _ in range(3):
        optimizer.zero_grad()
        alone(TOKENS, labels=TOKENS).loss.backward()
        optimizer.step()
    assert not torch.allclose(alone(TOKENS).logits, before)

    daemon.run("export", "m", "--out", folder / ADAPTER)
    torch.testing.assert_close(peft.PeftModel.from_pretrained(base(), folder)(TOKENS).logits, alone(TOKENS).logits)


def test_an_adapters_own_name_does_not_matter(tmp_path):
    start = peft.get_peft_model(base(), lora(init_lora_weights=False), "mine").eval()
    save(start, tmp_path / ADAPTER)
    load_file(tmp_path / ADAPTER, model := MODELS["lora"]().eval())
    torch.testing.assert_close(model(TOKENS).logits, start(TOKENS).logits)


def test_a_whole_state_dict_still_serves_as_init(serve_model, join):
    start, model = peft.get_peft_model(base(), lora(init_lora_weights=False)), MODELS["lora"]()
    load(join(serve_model(start, safetensors.torch.save_model)).latest(), model)
    torch.testing.assert_close(model.state_dict(), start.state_dict())


def test_statistics_under_an_adapter_are_federated_or_refused(serve_model, join):
    def adapter_only(model, path):
        safetensors.torch.save_file(peft.get_peft_model_state_dict(model), path)

    def run(write):
        model = nn.Sequential(nn.BatchNorm1d(6, momentum=1), nn.Linear(6, 2))
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["1"]))
        client = join(serve_model(model, write, rounds=1))
        for r in client.rounds():
            load(r, model)
            model(TOKENS.float()).sum().backward()
            send_gradient(r, model)
        return client.latest().tensors

    assert list(run(save)["base_model.model.0.running_mean"]) == [3, 4, 5, 6, 7, 8]
    with pytest.raises(robustgd.LayoutError, match=r"'base_model\.model\.0\.running_mean'.*changes in training"):
        run(adapter_only)
