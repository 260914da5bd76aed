"""What the parts of the comparison have in common."""

import math
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]  # one measurement, as it is kept in JSON


def figure(value: float) -> str:
    """Three significant digits at least, and no exponent."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


@dataclass
class Target:
    measure: str
    value: float
    goal: float
    unit: str = "x"
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.value <= self.goal if self.at_most else self.value >= self.goal

    def cells(self) -> list[str]:
        goal = f"{'≤' if self.at_most else '≥'} {self.goal:g}{self.unit}"
        return [self.measure, figure(self.value) + self.unit, goal, "met" if self.met else "**missed**"]


@dataclass
class Report:
    table: str
    targets: list[Target]
