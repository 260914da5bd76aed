"""Writes figures into a Markdown page, between <!-- name --> and <!-- end -->."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

SECTION = re.compile(r"<!-- (?!end )([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Pad the columns, so that the table also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def fill(page: Path, sections: Mapping[str, str]) -> None:
    def replace(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- end -->" if found[1] in sections else found[0]

    text = page.read_text()
    if missing := sections.keys() - SECTION.findall(text):
        raise ValueError(f"{page} has no place for {', '.join(sorted(missing))}")
    page.write_text(SECTION.sub(replace, text))
