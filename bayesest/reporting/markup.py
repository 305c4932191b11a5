"""Tables of text as LaTeX and as Markdown. Whatever a cell or a caption says stays text."""

import re
import textwrap
import unicodedata
from collections.abc import Mapping

import pandas as pd

_PAGE_ROWS, _PAGE_WIDTH = 40, 345
"""What fits on a page of LaTeX's article class: rows, and points across."""
_FONTS = {"": (5, 6), r"\footnotesize": (4.3, 4), r"\scriptsize": (4, 3)}
"""The first that fits is taken. Each has about the width of a character, and the space beside a column, in points."""
_LONGEST, _SHORTEST_HEADING, _MOST_KEYS = 36, 12, 4
"""Longer cells and headings are wrapped. A table that is split repeats at most that many columns in each part."""
_NUMBER = r"-?(?:\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?|inf|NaN)"
_NUMERIC = re.compile(rf"(?:{_NUMBER}|[ ,()\[\]%]|<(?=\d)|median)*+")
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{MINUS SIGN}": "$-$",
    "\N{INFINITY}": r"$\infty$",
}
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)(\w+)|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)


def _one_line(text: object) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in str(text)).split())


def _latex_character(char: str) -> str:
    if char.isascii() or not (greek := _GREEK.fullmatch(unicodedata.name(char, ""))):
        return _LATEX.get(char, char)
    name = greek[1].lower() if greek[1] else greek[2].title()
    return f"$\\{name.replace('amda', 'ambda')}$"


def _latex_text(text: object) -> str:
    text = _one_line(text)
    escaped = "".join(map(_latex_character, text))
    if _NUMERIC.fullmatch(text):
        escaped = re.sub(r"e\+?(-?)0*(\d+)", r"$\\times 10^{\1\2}$", escaped).replace("inf", r"$\infty$")
        escaped = re.sub(r"(?<!\{)-", "$-$", escaped)
    # After a line break or a rule, LaTeX would read these as an option.
    return "{}" * text.startswith(("[", "*", "(")) + escaped.replace("--", "-{}-")


def _markdown_text(text: object) -> str:
    text = _one_line(text)
    if _NUMERIC.fullmatch(text):
        return text
    # An underscore within a word is plain text, and so are brackets that begin no link.
    marks = r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])" + r"|[\[\]]" * bool(re.search(r"\][(\[{]|\[[@^]", text))
    return re.sub(marks, r"\\\g<0>", re.sub(r"<(?!=? )", "&lt;", text.replace("&", "&amp;")))


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [all(_NUMERIC.fullmatch(str(cell)) for cell in column) for column in table.to_numpy().T]


def _characters(table: pd.DataFrame) -> list[int]:
    """The width of each column, once long text is wrapped."""
    longest = [max(map(len, map(str, column)), default=0) for column in table.to_numpy().T]
    cells = [x if numeric else min(x, _LONGEST) for x, numeric in zip(longest, _numeric(table), strict=True)]
    return [max([x, *map(len, _heading(name, x))]) for name, x in zip(table.columns, cells, strict=True)]


def _heading(name: object, width: int) -> list[str]:
    words = textwrap.wrap(_one_line(name), _LONGEST, break_on_hyphens=False)
    return textwrap.wrap(
        " ".join(words), max(width, _SHORTEST_HEADING), break_long_words=False, break_on_hyphens=False
    )


def _font(widths: list[int]) -> str | None:
    """The largest in which columns of so many characters fit across the page."""
    points = {font: size * sum(widths) + 2 * gap * len(widths) for font, (size, gap) in _FONTS.items()}
    return next((font for font in _FONTS if points[font] <= _PAGE_WIDTH), None)


def _parts(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Runs of columns that each fit across the page. All start with the columns that tell the rows apart."""
    widths, filled = _characters(table), pd.DataFrame(table.to_numpy(str)).replace("", None).ffill()
    counts = range(1, min(_MOST_KEYS, len(widths) - 1))
    keys = list(
        range(next((i for i in counts if not filled.iloc[:, :i].duplicated().any()), len(counts) + 1))
    )
    runs: list[list[int]] = [[]]
    for column in range(len(keys), len(widths)):
        if runs[-1] and _font([widths[i] for i in (*keys, *runs[-1], column)]) is None:
            runs.append([])
        runs[-1].append(column)
    return [table.iloc[:, keys + run] for run in runs]


def _latex_heading(name: object, width: int, numeric: bool) -> str:
    lines = list(map(_latex_text, _heading(name, width)))
    text = r" \\ ".join(lines)
    return f"\\begin{{tabular}}[b]{{@{{}}{'lr'[numeric]}@{{}}}}{text}\\end{{tabular}}" if lines[1:] else text


def _latex_table(caption: str, table: pd.DataFrame) -> str:
    widths, numeric = _characters(table), _numeric(table)
    if (font := _font(widths)) is None:
        font = list(_FONTS)[-1]
    header = " & ".join(map(_latex_heading, table.columns, widths, numeric)) + r" \\"
    rows = [" & ".join(map(_latex_text, row)) + r" \\" for row in table.to_numpy()]
    wrapped = f"p{{{_LONGEST * _FONTS[font][0]:.0f}pt}}"
    columns = "".join(
        "r" if x else "l" if width < _LONGEST else wrapped for x, width in zip(numeric, widths, strict=True)
    )
    top, title = [r"\toprule", header, r"\midrule"], f"\\caption{{{_latex_text(caption)}}}"
    size = [f"{font}\\setlength{{\\tabcolsep}}{{{_FONTS[font][1]}pt}}"] * bool(font)
    if len(rows) > _PAGE_ROWS:
        start = [r"\begingroup", *size, f"\\begin{{longtable}}{{{columns}}}", title + r" \\"]
        heads = [*top, r"\endfirsthead", *top, r"\endhead"]
        return "\n".join([*start, *heads, *rows, r"\bottomrule", r"\end{longtable}", r"\endgroup", ""])
    start = [r"\begin{table}[htbp]", r"\centering", title, *size, f"\\begin{{tabular}}{{{columns}}}"]
    return "\n".join([*start, *top, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _markdown_table(caption: str, table: pd.DataFrame) -> str:
    rows = [list(map(_markdown_text, row)) for row in (table.columns, *table.to_numpy())]
    widths, numeric = [max(3, *map(len, column)) for column in zip(*rows, strict=True)], _numeric(table)
    rule = ["-" * (width - 1) + ":-"[not right] for width, right in zip(widths, numeric, strict=True)]
    lines = [
        " | ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        for row in (rows[0], rule, *rows[1:])
    ]
    return "\n".join([f"Table: {_markdown_text(caption)}", "", *(f"| {line} |" for line in lines), ""])


def latex(tables: Mapping[str, pd.DataFrame]) -> str:
    """Tables of text, by caption. One that is too wide for the page is continued in another."""
    return "\n".join(
        _latex_table(caption + " (continued)" * bool(i), part)
        for caption, table in tables.items()
        for i, part in enumerate(_parts(table))
    )


def markdown(tables: Mapping[str, pd.DataFrame]) -> str:
    """Tables of text, by caption."""
    return "\n".join(_markdown_table(caption, table) for caption, table in tables.items())
