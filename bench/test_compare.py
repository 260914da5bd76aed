"""The parts of the comparisons that decide a verdict. They need numpy alone: pytest bench."""

from pathlib import Path

import numpy as np
import pytest
from compare import page
from compare.accuracy.attacks import ATTACKS, View
from compare.accuracy.contest import best_worst_case
from compare.accuracy.task import BATCH, CLASSES, CLIENTS, HONEST, PIXELS, RIDGE, SIZE, Examples
from compare.common import honest_gradients


@pytest.mark.parametrize("seed", range(20))
def test_the_contest_finds_the_winner_of_the_whole_table(seed: int) -> None:
    table = np.random.default_rng(seed).random((6, 8))
    scores = best_worst_case("012345", "01234567", lambda defence, attack: table[int(defence), int(attack)])
    winner = max(scores, key=lambda defence: min(scores[defence].values()))
    assert int(winner) == table.min(axis=1).argmax()
    assert len(scores[winner]) == 8
    assert sum(map(len, scores.values())) < table.size


def test_the_search_finds_the_edge_on_the_more_harmful_side() -> None:
    assert -3 <= ATTACKS["searched ALIE"].search(lambda t: abs(t) if -3 <= t <= 1 else 0) < -2.8


def test_min_max_goes_as_far_as_the_honest_diameter() -> None:
    view = View(honest_gradients(CLIENTS, SIZE), np.random.default_rng(0))
    honest, forged = view.gradients[:HONEST], ATTACKS["min-max"].forge(view, 1)
    diameter = np.linalg.norm(honest[:, None] - honest, axis=2).max()
    assert np.linalg.norm(honest - forged, axis=1).max() == pytest.approx(diameter, rel=1e-4)


def test_the_gradient_is_the_slope_of_the_loss() -> None:
    random = np.random.default_rng(0)
    data = Examples(random.random((BATCH, PIXELS + 1), np.float32), random.integers(CLASSES, size=BATCH))
    params, direction = random.standard_normal((2, SIZE)) / 10

    def loss(t: float) -> float:
        at = params + t * direction
        scores = data.images @ at.reshape(CLASSES, -1).T
        entropies = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(BATCH), data.labels]
        return float(entropies.mean() + RIDGE / 2 * at @ at)

    gradients = data.gradients(params.astype(np.float32), np.tile(np.arange(BATCH), (CLIENTS, 1)), flip_labels=False)
    assert gradients[0] @ direction == pytest.approx((loss(1e-5) - loss(-1e-5)) / 2e-5, rel=1e-4)


def test_filling_a_page_changes_only_the_named_sections(tmp_path: Path) -> None:
    file = tmp_path / "page.md"
    file.write_text("a\n<!-- one -->\nold\n<!-- end -->\nb\n<!-- two -->\nkept\n<!-- end -->\n")
    page.fill(file, {"one": "new"})
    assert file.read_text() == "a\n<!-- one -->\nnew\n<!-- end -->\nb\n<!-- two -->\nkept\n<!-- end -->\n"
    with pytest.raises(ValueError, match="no place for three"):
        page.fill(file, {"three": ""})
