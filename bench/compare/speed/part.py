"""What the parts of the comparison have in common."""

import math
from typing import Any

Row = dict[str, Any]  # one measurement, as it is kept in JSON


def figure(value: float) -> str:
    """Three significant digits at least, and no exponent."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"
