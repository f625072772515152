"""The figures as an SVG: a dot for each ratio and a tick for its target, on a logarithmic scale."""

import math
from html import escape

from timing import Figure

LEFT, DECADE, ROW, LEAST, MOST = 470, 100, 24, -3, 1.5


def place(ratio: float) -> float:
    return round(LEFT + (math.log10(ratio) - LEAST) * DECADE, 1)


def draw(figures: list[Figure]) -> str:
    width, bottom = place(10**MOST) + 20, ROW * (len(figures) + 1.5)
    title = "kprov's time as a multiple of the other's. Left is faster; the tick is the target."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + ROW}" font-family="sans-serif" '
        'font-size="13">',
        f'<rect width="100%" height="100%" fill="white"/><text x="8" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for ratio, label in ((0.01, "1/100"), (0.1, "1/10"), (1, "1"), (10, "10")):
        lines.append(f'<path d="M{place(ratio)} {ROW + 6}V{bottom}" stroke="{"#888" if ratio == 1 else "#ddd"}"/>')
        lines.append(f'<text x="{place(ratio)}" y="{bottom + 15}" text-anchor="middle">{label}</text>')
    for row, figure in enumerate(figures, 2):
        label, y = escape(f"{figure.work} / {figure.against}".replace("`", "")), row * ROW - 4
        lines.append(f'<text x="8" y="{y + 4}">{label}</text>')
        lines.append(f'<path d="M{place(figure.limit)} {y - 8}v16" stroke="black" stroke-width="2"/>')
        colour = "#1b7837" if figure.is_met else "#d6604d"
        lines.append(f'<circle cx="{place(figure.ratio)}" cy="{y}" r="5" fill="{colour}"/>')
    return "\n".join([*lines, "</svg>\n"])
