"""`flwr run` sends the JSON files of an app's folder to every node, credentials among them."""

import json
from pathlib import Path

from flwr.common.config import get_project_dir
from flwr.serverapp import Grid

from .errors import AccessError

_LARGEST_CREDENTIALS = 1 << 20  # bytes
_SECRETS = {"password", "nats_creds", "cert"}  # a "cert" comes with its key


def refuse_bundled_credentials(grid: Grid) -> None:
    """Raise if the run's bundle holds credentials. Call it before any message, which makes a node fetch it."""
    run = getattr(grid, "run", None)
    if run is None or not run.fab_hash:  # the app was not started from a bundle
        return
    folder = get_project_dir(run.fab_id, run.fab_version, run.fab_hash)
    if found := sorted(str(path.relative_to(folder)) for path in folder.rglob("*.json") if _is_credentials(path)):
        raise AccessError(
            f"Flower would send the credentials in {', '.join(found)} to every node, with the app. "
            "Move them and the daemon's state out of the app's folder, or name them in its .gitignore"
        )


def _is_credentials(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size > _LARGEST_CREDENTIALS:
        return False
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        return False
    return isinstance(fields, dict) and bool(fields.keys() & {"url", "http"} and fields.keys() & _SECRETS)
