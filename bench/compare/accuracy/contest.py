"""Finds the defence with the best worst case, without running every attack on every one."""

from collections.abc import Callable, Iterable, Sequence

Scores = dict[str, dict[str, float]]  # accuracy by defence, then by attack


def best_worst_case(defences: Iterable[str], attacks: Sequence[str], score: Callable[[str, str], float]) -> Scores:
    """Give the leader its next attack until the leader has met them all.

    More attacks can only lower a worst case, so nobody who is behind by then could have won.
    """
    scores: Scores = {defence: {} for defence in defences}
    while True:
        leader = max(scores, key=lambda defence: min(scores[defence].values(), default=float("inf")))
        if len(scores[leader]) == len(attacks):
            return scores
        attack = attacks[len(scores[leader])]
        scores[leader][attack] = score(leader, attack)
