"""`tta-report`: every table and figure that a folder of runs gives, and one page with them all."""

import base64
import html
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import matplotlib

from tta.report import charts, summaries
from tta.report.galleries import galleries
from tta.report.published import published
from tta.report.runs import Setting, find_runs, settings_of
from tta.report.style import DPI, STYLE, Plot
from tta.report.tables import Table
from tta.utils.errors import InputError
from tta.utils.files import atomic
from tta.utils.progress import progress

FEATURED = ("test", "pstarc", "guided")
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; }}
h2 {{ margin-top: 2.5em; border-bottom: 1px solid #ccc; font-size: 1.2em; }}
figure {{ margin: 2em 0; overflow-x: auto; }} img {{ max-width: 100%; }}
figcaption {{ color: #555; font-size: 0.87em; margin-top: 0.4em; }}
table {{ border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums; }}
th {{ border-bottom: 1px solid; }} th, td {{ padding: 0.2em 0.6em; }}
.text {{ text-align: left; }} .number {{ text-align: right; white-space: nowrap; }}
tbody tr:nth-child(even) {{ background: #f4f4f4; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""  # noqa: E501


def _items(setting: Setting) -> Iterator[Table | Plot]:
    yield from [charts.stream_plot(setting)] if setting.is_stream else charts.budget_plots(setting)
    yield from summaries.tables_of(setting)
    yield from published(setting)
    plain = summaries.one_for_each_method(setting)
    yield from charts.reliability_plot(setting, plain)
    featured = min(
        plain, key=lambda variant: (variant.method not in FEATURED, variant.method == "source")
    )
    yield from galleries(setting, featured.showcase)


def _figure(plot: Plot, picture: Path) -> str:
    data, caption = base64.b64encode(picture.read_bytes()).decode(), html.escape(plot.caption)
    width = round(plot.figure.get_figwidth() * DPI * 0.75)
    image = f'<img width="{width}" alt="{plot.kind}" src="data:image/png;base64,{data}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


class _Writer:
    """Gives each item a file name of its own."""

    def __init__(self, out: Path) -> None:
        self.out, self.names = out, Counter[str]()

    def write(self, item: Table | Plot, prefix: str) -> str:
        name = re.sub(r"[^\w-]+", "_", f"{prefix}-{item.kind}".strip("-"))
        self.names[name] += 1
        stem = self.out / (name if self.names[name] == 1 else f"{name}-{self.names[name]}")
        item.save(stem)
        return item.html() if isinstance(item, Table) else _figure(item, stem.with_suffix(".png"))


def build_report(folder: Path, out: Path) -> Path:
    """Write into `out`, and return the page."""
    runs = find_runs(folder)
    if not (settings := settings_of(runs)):
        raise InputError(f"None of the {len(runs)} runs in {folder} has finished with a score.")
    writer = _Writer(out)
    links = (f'<li><a href="#s{n}">{html.escape(s.title)}</a>' for n, s in enumerate(settings))
    parts = [f"<ul>{''.join(links)}</ul>"]
    for table in (
        *summaries.unfinished(runs),
        *summaries.unscored(runs),
        summaries.image_counts(settings),
    ):
        parts.append(writer.write(table, ""))
    with matplotlib.rc_context(STYLE):
        for number, setting in enumerate(progress(settings, "Report", unit="benchmark")):
            prefix = "{dataset}-{architecture}-{protocol}".format(**setting.first.result)
            parts.append(f'<h2 id="s{number}">{html.escape(setting.title)}</h2>')
            parts += [writer.write(item, prefix) for item in _items(setting)]
    page = PAGE.format(title=html.escape(f"Runs in {folder.resolve().name}"), body="\n".join(parts))
    with atomic(out / "index.html") as scratch:
        scratch.write_text(page, "utf-8")
    return out / "index.html"
