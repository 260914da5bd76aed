"""The parts of the comparisons that decide a verdict. They need numpy and Go: pytest bench."""

from pathlib import Path

import numpy as np
import pytest
from compare import page
from compare.accuracy.attacks import ATTACKS, View
from compare.accuracy.contest import best_worst_case
from compare.accuracy.data import CLASSES, Examples, classes_each
from compare.accuracy.fleets import FLEETS
from compare.accuracy.models import Logistic, Model, Network
from compare.accuracy.servers import Answers, Engine, Peer
from compare.bridge import client_name, open_bridge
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
    gradients = honest_gradients(20, 1000)
    view = View(gradients, gradients, 4, 0, np.random.default_rng(0), gradients[:4], gradients[0], 1.0)
    honest, forged = gradients[:16], ATTACKS["min-max"].forge(view, 1)
    diameter = np.linalg.norm(honest[:, None] - honest, axis=2).max()
    assert np.linalg.norm(honest - forged, axis=1).max() == pytest.approx(diameter, rel=1e-4)


@pytest.mark.parametrize("model", [Logistic(), Network(8)])
def test_the_gradient_is_the_slope_of_the_loss(model: Model) -> None:
    random = np.random.default_rng(0)
    images, labels = random.random((32, 50)), random.integers(CLASSES, size=32)
    params, direction = random.standard_normal((2, len(model.start(50, random)))) / 10

    def loss(t: float) -> float:
        scores = model.scores(params + t * direction, images)
        return float(np.mean(np.log(np.exp(scores).sum(axis=0)) - scores[labels, np.arange(32)]))

    [gradient], [reported] = model.gradients(params, images[None], labels[None])
    assert reported == pytest.approx(loss(0))
    assert gradient @ direction == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("count", [1, 2])
def test_each_client_gets_so_many_classes(count: int) -> None:
    data = Examples(np.empty((2000, 1), np.float32), np.arange(2000) % CLASSES)
    holdings = data.deal(classes_each(count), 20, np.random.default_rng(0))
    assert [len(set(data.labels[held])) for held in holdings] == [count] * 20


@pytest.mark.parametrize("name", ["even", "hospitals"])
def test_the_peers_take_the_steps_of_the_engine(name: str) -> None:
    fleet, start = FLEETS[name], np.ones(3, np.float32)
    rows = honest_gradients(fleet.clients, 3)
    names, losses = [client_name(i) for i in range(fleet.clients)], np.ones(fleet.clients, np.float32)
    answers = Answers(names, rows, losses, np.array(fleet.examples()))
    with open_bridge(threads=1) as bridge:
        theirs = Peer(lambda answers: answers.rows.mean(axis=0), bridge, fleet.settings(), start)
        ours = Engine(bridge, {**fleet.settings(), "aggregator": "mean", "tolerate": 0}, start, 0)
        for _ in range(min(fleet.rounds, 150)):
            ours.step(answers)
            theirs.step(answers)
    assert ours.params == pytest.approx(theirs.params, abs=1e-4)


def test_filling_a_page_changes_only_the_named_sections(tmp_path: Path) -> None:
    file = tmp_path / "page.md"
    file.write_text("a\n<!-- one -->\nold\n<!-- end -->\nb\n<!-- two -->\nkept\n<!-- end -->\n")
    page.fill(file, {"one": "new"})
    assert file.read_text() == "a\n<!-- one -->\nnew\n<!-- end -->\nb\n<!-- two -->\nkept\n<!-- end -->\n"
    with pytest.raises(ValueError, match="no place for three"):
        page.fill(file, {"three": ""})
