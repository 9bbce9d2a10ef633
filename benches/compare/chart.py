"""Draws the speed-ups as a bar chart."""

from collections.abc import Mapping
from html import escape

COLOURS = ["#0b6bcb", "#e8871e", "#2a9d5c"]
TITLE = "Modelled speed-up over eager torch_npu with its default settings"
LEFT, TOP, ROW, BAR, WIDTH = 120, 56, 39, 11, 520


def svg(speedups: Mapping[str, Mapping[str, float]]) -> str:
    """`speedups` has, for each chip and dtype, each row's speed-up over the peer. The first has every row."""
    rows = list(next(iter(speedups.values())))
    scale = WIDTH / max(value for chip in speedups.values() for value in chip.values())
    bottom = TOP + ROW * len(rows)

    def text(x: float, y: float, content: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{bottom + 26}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(8, 20, TITLE, 'font-size="15"'),
    ]
    parts += [text(LEFT - 8, TOP + ROW * at + 20, row, 'text-anchor="end"') for at, row in enumerate(rows)]
    for index, (chip, values) in enumerate(speedups.items()):
        fill = f'fill="{COLOURS[index % len(COLOURS)]}"'
        parts.append(text(LEFT + 165 * index, 42, f"■ {chip}", fill))
        for row, value in values.items():
            y, length = TOP + ROW * rows.index(row) + BAR * index, value * scale
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR - 1}" {fill}/>')
            parts.append(text(LEFT + length + 4, y + 9, f"{value:.2f}", 'font-size="10"'))
    parts.append(f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    parts.append(text(LEFT + scale, bottom + 14, "peer", 'text-anchor="middle"'))
    return "\n".join([*parts, "</svg>\n"])
