"""The tables of docs/accuracy.md."""

import math
import statistics
from collections.abc import Iterable, Mapping

from ..page import table
from .attacks import ATTACKS, CLEAN
from .contest import Scores
from .defences import DEFAULT, DEFENCES, OURS, PEERS, QUARANTINE, UNDEFENDED
from .task import SPLITS

Seeds = Mapping[str, list[float]]


def key(split: str, defence: str, attack: str) -> str:
    return f"{split} / {defence} / {attack}"


def worst(attacks: Mapping[str, float]) -> str:
    return min(attacks, key=attacks.__getitem__)


def best(scores: Scores, among: Iterable[str]) -> str:
    return max(among, key=lambda defence: (min(scores[defence].values()), len(scores[defence])))


def verdict(split: str, scores: Scores, seeds: Seeds) -> dict[str, str]:
    def floor(defence: str) -> float:
        return min(scores[defence].values())

    def lead(defence: str, rival: str) -> str:
        """Runs of one seed share their batches, so the error is that of the differences."""
        ours, theirs = (seeds[key(split, name, worst(scores[name]))] for name in (defence, rival))
        gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
        error = f" ± {statistics.stdev(gaps) / math.sqrt(len(gaps)):.2f}" if len(gaps) > 1 else ""
        return f"{statistics.mean(gaps):+.2f}{error}"

    clean, peer, own = scores[UNDEFENDED][CLEAN], best(scores, PEERS), best(scores, OURS)
    return {
        "Plain mean, no attack": f"{clean:.2f}",
        "Best peer's worst case": f"{floor(peer):.2f} ({peer})",
        "Default's worst case": f"{floor(DEFAULT):.2f}",
        "Default's lead over the best peer": lead(DEFAULT, peer),
        "Worst case with quarantine": f"{floor(QUARANTINE):.2f}",
        "Quarantine's lead over the best peer": lead(QUARANTINE, peer),
        "Points lost: quarantine / best peer": f"{clean - floor(QUARANTINE):.2f} / {clean - floor(peer):.2f}",
        "Best robustgd rule without quarantine": f"{floor(own):.2f} ({own.removeprefix('robustgd, ')})",
    }


def worst_case(attacks: Mapping[str, float]) -> str:
    bound = "" if len(attacks) == len(ATTACKS) else "≤ "
    return f"{bound}{min(attacks.values()):.2f} ({worst(attacks)})"


def by_attack(title: str, scores: Scores) -> str:
    complete = [defence for defence in DEFENCES if len(scores[defence]) == len(ATTACKS)]
    rows = ([attack, *(f"{scores[defence][attack]:.2f}" for defence in complete)] for attack in ATTACKS)
    return table([title, *complete], rows)


def sections(scores: Mapping[str, Scores], seeds: Seeds) -> dict[str, str]:
    verdicts = [verdict(split, scores[split], seeds) for split in SPLITS]
    worst_cases = ([name, *(worst_case(scores[split][name]) for split in SPLITS)] for name in DEFENCES)
    return {
        "verdict": table(["", *SPLITS.values()], ([row, *(v[row] for v in verdicts)] for row in verdicts[0])),
        "worst-cases": table(["Defence", *SPLITS.values()], worst_cases),
        "attacks": "\n\n".join(by_attack(title, scores[split]) for split, title in SPLITS.items()),
    }
