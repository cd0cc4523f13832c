"""Draws rows for a terminal or a notebook. No value can act as a control code or as markup."""

from collections.abc import Iterable
from html import escape

TextColumn = tuple[str, list[str | None]]


def _printable(value: str | None) -> str:
    if value is None:
        return "NULL"
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in value)


def _cells(columns: list[TextColumn]) -> list[list[str]]:
    return [[_printable(value) for value in (name, *values)] for name, values in columns]


def as_text(columns: list[TextColumn]) -> str:
    cells = _cells(columns)
    widths = [max(map(len, column)) for column in cells]
    header, *rows = zip(*cells, strict=True)
    lines = [header, tuple("-" * width for width in widths), *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_html(columns: list[TextColumn]) -> str:
    def line(tag: str, row: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"

    if not columns:
        return ""
    header, *rows = zip(*_cells(columns), strict=True)
    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
