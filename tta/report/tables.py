"""A table in each output format. In all of them, the user's text stays text."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tta.utils.files import atomic, write_csv

LATEX = {c: f"\\{c}" for c in "#$%&_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"±": r"$\pm$", "–": "--", "→": r"$\rightarrow$", "✓": r"$\surd$"},  # noqa: RUF001
}


@dataclass(frozen=True)
class Table:
    kind: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # These come first, and are aligned left.

    def _lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [
            [escape(" ".join(cell.split())) for cell in row] for row in (self.header, *self.rows)
        ]

    def text(self) -> str:
        lines = self._lines(lambda cell: "".join(filter(str.isprintable, cell)))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = [
            "  ".join(
                cell.ljust(width) if n < self.text_columns else cell.rjust(width)
                for n, (cell, width) in enumerate(zip(line, widths, strict=True))
            )
            for line in lines
        ]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in aligned)])

    def markdown(self) -> str:
        header, *rows = self._lines(_markdown)
        rule = [":--" if n < self.text_columns else "--:" for n in range(len(header))]
        body = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))
        return f"**{_markdown(self.title)}**\n\n{body}\n{_markdown(self.note)}".rstrip() + "\n"

    def latex(self) -> str:
        """It needs the package booktabs."""
        header, *rows = (" & ".join(line) + r" \\" for line in self._lines(_latex))
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        caption = _latex(f"{self.title}. {self.note}".strip())
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", *body, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])

    def html(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            kinds = ["text" if n < self.text_columns else "number" for n in range(len(cells))]
            return "".join(
                f'<{tag} class="{k}">{c}</{tag}>' for k, c in zip(kinds, cells, strict=True)
            )

        header, *rows = self._lines(html.escape)
        body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in rows)
        return (
            f"<figure><table><thead><tr>{line(header, 'th')}</tr></thead><tbody>{body}</tbody>"
            "</table>"
            f"<figcaption>{html.escape(self.title)}. {html.escape(self.note)}</figcaption></figure>"
        )

    def save(self, stem: Path) -> None:
        write_csv(stem.with_suffix(".csv"), self.header, self.rows)
        for suffix, content in ((".md", self.markdown()), (".tex", self.latex())):
            with atomic(stem.with_suffix(suffix)) as scratch:
                scratch.write_text(content, "utf-8")


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", html.escape(text, False))


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
