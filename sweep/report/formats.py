"""A table of plain text, and how it is written in Markdown and LaTeX so that it stays text."""

import re
from dataclasses import dataclass

LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "`": r"\textasciigrave{}"},
    **{"±": r"$\pm$", "−": "$-$", "†": r"$\dagger$", "–": "--"},
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # the first few, which are set flush left


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|#&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = ["---" if n < table.text_columns else "---:" for n in range(len(table.headings))]
    heading, *rows = ([*map(as_markdown, row)] for row in (table.headings, *table.rows))
    body = "\n".join(map(line, [heading, rule, *rows]))
    parts = f"## {as_markdown(table.title)}", body, as_markdown(table.note)
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(table: Table) -> str:
    """It needs the booktabs package."""

    def text(value: str) -> str:
        escaped = "".join(LATEX.get(each, each) for each in one_line(value))
        return re.sub(r"-\{\}(?!-)", "-", escaped)  # only two together would make a dash

    columns = "l" * table.text_columns + "r" * (len(table.headings) - table.text_columns)
    heading, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.headings, *table.rows))
    caption = text(f"{table.title}. {table.note}".strip())
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
