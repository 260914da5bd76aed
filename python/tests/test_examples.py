"""Each example's run.sh, as a user runs it but on a free port."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import REPOSITORY


@pytest.fixture
def run_example(binary, tmp_path):
    def run(name, rounds=None):
        folder = shutil.copytree(REPOSITORY / "examples", tmp_path / "examples") / name
        config = (folder / "robustgd.toml").read_text().replace(":4222", ":0")
        if rounds:
            config = re.sub(r"(?m)^rounds = \d+", f"rounds = {rounds}", config)
        (folder / "robustgd.toml").write_text(config)
        (tmp_path / "robustgd").symlink_to(binary)
        path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
        with subprocess.Popen(
            [folder / "run.sh"], env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, text=True, process_group=0
        ) as script:
            try:
                output, _ = script.communicate(timeout=1200)
            except BaseException:
                os.killpg(script.pid, signal.SIGKILL)
                raise
        print(output)
        assert script.returncode == 0
        return folder, output

    return run


def test_numpy(run_example):
    folder, output = run_example("numpy")
    assert re.search(r"site-5 .* suspect", output)
    np.testing.assert_allclose(np.load(folder / "model.npy"), np.linspace(-1, 1, 20), atol=0.02)
    assert re.search(r'"client_suspect".*"site-5"', (folder / "daemon.log").read_text())


@pytest.mark.parametrize(
    ("rounds", "accuracy"),
    [
        pytest.param(2, 75, marks=pytest.mark.torch, id="short"),
        pytest.param(None, 88, marks=pytest.mark.slow, id="full"),
    ],
)
def test_pytorch(run_example, rounds, accuracy):
    _, output = run_example("pytorch", rounds)
    assert float(re.search(r"test accuracy: ([\d.]+)", output)[1]) >= accuracy


@pytest.mark.flower
def test_flower(run_example):
    from safetensors.numpy import load_file

    folder, output = run_example("flower")
    np.testing.assert_allclose(load_file(folder / "model.safetensors")["0"], np.linspace(-1, 1, 20), atol=0.05)
    assert "non_finite" in output
    assert "'0' has shape [4, 5]" in output


@pytest.mark.parametrize(
    ("rounds", "ratio"),
    [
        pytest.param(2, 0.95, marks=pytest.mark.peft, id="short"),
        pytest.param(None, 0.8, marks=pytest.mark.slow, id="full"),
    ],
)
def test_lora(run_example, rounds, ratio):
    folder, output = run_example("lora", rounds)
    before, after = map(float, re.search(r"test perplexity: ([\d.]+) before, ([\d.]+) after", output).groups())
    assert after < ratio * before
    assert f"round {rounds or 10}: perplexity" in output
    assert (folder / "adapter/adapter_model.safetensors").stat().st_size < 600_000
    if rounds is None:
        assert float(re.search(r"site-4 .* ([\d.]+)%", output)[1]) < 10  # the poisoner's share
