"""Tables of text as LaTeX and as Markdown. Whatever a cell or a caption says stays text."""

import re
import unicodedata
from collections.abc import Mapping

import pandas as pd

_PAGE_ROWS, _PAGE_WIDTH = 40, 345
"""What fits on a page of LaTeX's article class: rows, and points across."""
_FONTS = {"": (4.8, 6), r"\footnotesize": (4.1, 4), r"\scriptsize": (3.85, 3), r"\tiny": (0, 2)}
"""The first that fits is taken. Each has about the width of a character, and the space beside a column, in points."""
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
    return re.sub(marks, r"\\\g<0>", text.replace("&", "&amp;").replace("<", "&lt;"))


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [all(_NUMERIC.fullmatch(str(cell)) for cell in column) for column in table.to_numpy().T]


def _latex_table(caption: str, table: pd.DataFrame) -> str:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.columns, *table.to_numpy()))
    columns = "".join("r" if numeric else "l" for numeric in _numeric(table))
    top, title = [r"\toprule", header, r"\midrule"], f"\\caption{{{_latex_text(caption)}}}"
    characters = sum(max(len(str(x)) for x in (name, *column)) for name, column in table.items())
    fitting = (
        x for x, (width, gap) in _FONTS.items() if width * characters + 2 * gap * len(columns) <= _PAGE_WIDTH
    )
    font = next(fitting, r"\tiny")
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
    """Tables of text, by caption."""
    return "\n".join(_latex_table(caption, table) for caption, table in tables.items())


def markdown(tables: Mapping[str, pd.DataFrame]) -> str:
    """Tables of text, by caption."""
    return "\n".join(_markdown_table(caption, table) for caption, table in tables.items())
