"""Draws a command and its output as a terminal would show them."""

from html import escape

_FONT_SIZE, _COLUMN, _ROW, _MARGIN = 13, 8.1, 18, 16
_COLORS = {"$": "#7ee787", "high": "#ff7b72", "Fix:": "#79c0ff"}


def terminal_svg(command: str, output: str, columns: int) -> str:
    lines = [
        line[start : start + columns]
        for line in [f"$ {command}", *output.splitlines()]
        for start in range(0, max(len(line), 1), columns)
    ]
    width, height = round(columns * _COLUMN) + 2 * _MARGIN, len(lines) * _ROW + 2 * _MARGIN
    rows = [
        f'<text x="{_MARGIN}" y="{_MARGIN + _FONT_SIZE + number * _ROW}" xml:space="preserve" '
        f'fill="{_COLORS.get(line.split()[0], "#e6edf3")}">{escape(line)}</text>\n'
        for number, line in enumerate(lines)
        if line.strip()
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="monospace" font-size="{_FONT_SIZE}">\n'
        f'<rect width="100%" height="100%" rx="6" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )
