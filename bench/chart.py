"""Draws docs/performance.svg from the first table of docs/performance.md."""

import math
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
# The axis is logarithmic: where "as good as the baseline" lies, and the width of a doubling.
EVEN_X, DOUBLING, WIDTH, ROW_HEIGHT = 450, 44, 860, 22
MET, MISSED, INK = "#2f7fb8", "#d9822b", "#333"


@dataclass(frozen=True)
class Bar:
    """How many times better lake is, at worst, and how many it aims to be."""

    label: str
    ratio: float
    aim: float


def bars() -> list[Bar]:
    table = next(part for part in PAGE.read_text().split("\n\n") if part.startswith("|"))
    found = []
    for line in table.splitlines()[2:]:
        label, *_, ratio, aim = (cell.strip() for cell in line.strip("|").split("|"))
        least = [float(re.findall(r"[\d.]+", cell.replace(",", ""))[0]) for cell in (ratio, aim)]
        found.append(Bar(label, *least))
    return found


def x_of(ratio: float) -> int:
    return min(round(EVEN_X + DOUBLING * math.log2(ratio)), WIDTH - 10)


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(bar: Bar, top: int) -> list[str]:
    (left, right), aim = sorted((EVEN_X, x_of(bar.ratio))), x_of(bar.aim)
    colour = MET if bar.ratio >= bar.aim else MISSED
    return [
        text(EVEN_X - 75, top + 12, bar.label, "end"),
        f'<rect x="{left}" y="{top}" width="{right - left}" height="15" fill="{colour}"/>',
        f'<path d="M{aim} {top - 2}v19" stroke="{INK}" stroke-width="2"/>',
        text(EVEN_X - 26, top + 12, f"{bar.ratio:,g}", "end"),
    ]


def main() -> None:
    rows = bars()
    height = 46 + ROW_HEIGHT * len(rows)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
            f' font-family="sans-serif" font-size="12" fill="{INK}">'
        ),
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(
            EVEN_X,
            20,
            "Times better in each row's worst case, on a log scale. Ticks mark the aims.",
            "middle",
        ),
        *(part for at, bar in enumerate(rows) for part in draw(bar, 36 + ROW_HEIGHT * at)),
        f'<path d="M{EVEN_X} 30V{height - 8}" stroke="{INK}"/>',
        "</svg>\n",
    ]
    PAGE.with_suffix(".svg").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
