"""Credentials in an app's folder, through Flower's own bundling."""

import json
import shutil
from types import SimpleNamespace

import pytest
from flwr.app import ArrayRecord
from flwr.cli.build import build_fab_from_disk
from flwr.cli.install import install_from_fab

import robustgd
from robustgd.flower import RobustGD
from robustgd.flower_bundle import refuse_bundled_credentials

pytestmark = pytest.mark.flower

PROJECT = """
[project]
name = "app"
version = "1.0.0"
[tool.flwr.app]
publisher = "me"
components = {serverapp = "app:server", clientapp = "app:client"}
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flower"))
    folder = tmp_path / "app"
    folder.mkdir()
    (folder / "pyproject.toml").write_text(PROJECT)
    (folder / "app.py").write_text("server = client = None")
    (folder / "data.json").write_text(json.dumps({"url": "data.csv", "key": "id"}))
    (folder / "labels.json").write_text('["url", "password"]')
    (folder / "broken.json").write_bytes(b"\xff{")
    return folder


def grid_for(app):
    """A grid that cannot message a node."""
    fab_hash = install_from_fab(build_fab_from_disk(app), skip_prompt=True).suffix[1:]
    return SimpleNamespace(run=SimpleNamespace(fab_id="me/app", fab_version="1.0.0", fab_hash=fab_hash))


def test_a_run_does_not_start_while_its_bundle_holds_credentials(app, serve, tmp_path):
    daemon = serve(size=1)
    shutil.copy(daemon.enrol("flower", "--role", "relay"), app / "relay.json")
    (app / "state").mkdir()
    shutil.copy(next(tmp_path.rglob("state/admin.json")), app / "state")

    with pytest.raises(robustgd.AccessError, match=r"in relay\.json, state/admin\.json to every node"):
        RobustGD("m", app / "relay.json").start(grid_for(app), ArrayRecord())

    (app / ".gitignore").write_text("relay.json\nstate/\n")
    refuse_bundled_credentials(grid_for(app))
