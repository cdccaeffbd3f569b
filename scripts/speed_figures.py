"""Writes the chart and the README's figures from the tables in docs/performance.md."""

from __future__ import annotations

import math
import re
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/speed.svg"
README = ROOT / "README.md"
BEGIN = "<!-- scripts/update-docs writes what follows, from docs/performance.md. -->"
END = "<!-- The end of what scripts/update-docs writes. -->"


@dataclass
class Result:
    workload: str
    label: str
    threads: int
    peer: str
    speed_up: float

    @property
    def misses(self) -> bool:
        return self.speed_up < 1

    @property
    def threads_text(self) -> str:
        return "1 thread" if self.threads == 1 else f"{self.threads} threads"


def rows_of(page: str, columns: set[str]) -> list[dict[str, str]]:
    """The one table that has these columns, with an empty first cell filled from the row above."""
    tables = [
        [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE)
    ]
    matching = [table for table in tables if columns <= set(table[0])]
    if len(matching) != 1:
        raise SystemExit(f"{PAGE} has {len(matching)} tables with the columns {sorted(columns)}")
    head, _, *lines = matching[0]
    rows: list[dict[str, str]] = []
    for cells in lines:
        row = dict(zip(head, cells))
        rows.append({**row, head[0]: row[head[0]] or rows[-1][head[0]]})
    return rows


def results_of(page: str) -> list[Result]:
    results = []
    for row in rows_of(page, {"Workload", "Threads", "Fastest peer, ms", "Speed-up"}):
        workload, _, work = row["Workload"].partition(": ")
        label = work.split(", ")[0]
        peer = row["Fastest peer, ms"].rpartition(" ")[0]
        ratio = float(row["Speed-up"].split("×")[0])
        results.append(Result(workload.strip("`"), label, int(row["Threads"]), peer, ratio))
    return results


def hardware_of(page: str) -> str:
    sentence = re.search(r"Measured on (.+?)[.:] ", " ".join(page.split()))
    if not sentence:
        raise SystemExit(f"{PAGE} has no sentence that starts with 'Measured on'")
    return sentence[1]


WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 860, 250, 670, 84, 15, 12
# The chart has its own background, so it is legible on any page, whatever the reader's theme is.
STYLE = """
text { font: 12px sans-serif; fill: #1f2328 } .title { font-size: 16px; font-weight: bold }
.faint { fill: #59636e } .page { fill: #fff; stroke: #d1d9e0 } .grid { stroke: #d1d9e0 }
.one { fill: #1f66b8 } .more { fill: #8fbdf0 }
.miss { fill: #c2410c } text.miss { font-weight: bold }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .faint { fill: #9ea7b3 } .page { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #3d444d } .one { fill: #3179d1 } .miss { fill: #fb923c }
}
"""


def element(tag: str, kind: str, text: str = "", **attributes: object) -> str:
    words = [
        f'{name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
        for name, value in {"class": kind, **attributes}.items()
    ]
    return f"<{tag} {' '.join(words)}>{escape(text)}</{tag}>"


def legend() -> list[str]:
    parts = []
    keys = [("one", "1 thread", 16), ("more", "2 threads", 110), ("miss", "a peer is faster", 212)]
    for kind, meaning, x in keys:
        parts.append(element("rect", kind, x=x, y=55, width=12, height=12))
        parts.append(element("text", "", meaning, x=x + 18, y=65))
    return parts


def chart(results: list[Result]) -> str:
    """Bars start at the peer's speed, on a logarithmic axis: half as fast is as long as twice."""
    ratios = [result.speed_up for result in results]
    low = min(-1, math.floor(math.log2(min(ratios))))
    high = max(1, math.ceil(math.log2(max(ratios))))

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    rows = []
    y = TOP - GAP
    for position, result in enumerate(results):
        if position == 0 or results[position - 1].workload != result.workload:
            y += GAP
            rows.append(element("text", "", result.label, x=16, y=y + 12))
            rows.append(element("text", "faint", result.workload, x=16, y=y + 12 + BAR))
        start, end = sorted([x_of(1), x_of(result.speed_up)])
        kind = "miss" if result.misses else "one" if result.threads == 1 else "more"
        note = f"{result.speed_up:.2f}× {result.peer}"
        if result.misses:
            note += f" ({result.threads_text})"
        ink = "miss" if result.misses else ""
        rows.append(element("rect", kind, x=start, y=y + 1, width=end - start, height=BAR - 2))
        rows.append(element("text", ink, note, x=end + 7, y=y + 12))
        y += BAR

    axis = [element("line", "grid", x1=x_of(1), x2=x_of(1), y1=TOP - 6, y2=y + 8)]
    axis.append(element("line", "grid", x1=LEFT, x2=RIGHT, y1=y + 8, y2=y + 8))
    for ratio in (2.0**power for power in range(low, high + 1)):
        x = x_of(ratio)
        axis.append(element("line", "grid", x1=x, x2=x, y1=y + 8, y2=y + 13))
        axis.append(element("text", "faint", f"{ratio:g}×", x=x, y=y + 27, text_anchor="middle"))
    height = y + 40
    title = "opdock's speed over the fastest peer's, on the CPU"
    scale = "The axis is logarithmic. A bar to the left of 1× means that the peer is faster."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">',
        f"<title>{title}</title><style>{STYLE}</style>",
        element("rect", "page", x=0.5, y=0.5, width=WIDTH - 1, height=height - 1, rx=6),
        element("text", "title", title, x=16, y=26),
        element("text", "faint", scale, x=16, y=44),
    ]
    return "\n".join([*parts, *legend(), *axis, *rows, "</svg>\n"])


def models_summary(page: str) -> str:
    """A row for each ONNX model, with the range of its cases."""
    threads = ["1 thread", "2 threads"]
    rows = rows_of(page, {"Model", "Case", *threads})

    def ratios(column: str, model: str = "") -> list[float]:
        return [float(row[column].rstrip("×")) for row in rows if model in ("", row["Model"])]

    def cell(values: list[float]) -> str:
        ends = sorted({min(values), max(values)})
        return " to ".join(f"**{end:.2f}×**" if end < 1 else f"{end:.2f}×" for end in ends)

    one, two = (statistics.geometric_mean(ratios(column)) for column in threads)
    lines = [
        "This is opdock's speed over that of ONNX Runtime or OpenVINO, whichever is faster, on"
        f" {hardware_of(page)}. Over the {len(rows)} cases of `bench/onnx_compare.py`, the"
        f" geometric mean is **{one:.2f}× on 1 thread and {two:.2f}× on 2**. A range spans a"
        " model's input shapes, and a figure under 1× means that a peer is faster.",
        "",
        "| Model | 1 thread | 2 threads |",
        "|---|--:|--:|",
    ]
    for model in dict.fromkeys(row["Model"] for row in rows):
        lines.append(f"| {model} | {' | '.join(cell(ratios(c, model)) for c in threads)} |")
    return "\n".join(lines)


def workloads_summary(results: list[Result]) -> str:
    faster = sum(result.speed_up > 1 for result in results)
    return (
        "On training steps and single operators, `scripts/bench` finds opdock ahead of the fastest"
        f" of Caffe2, PyTorch, ONNX Runtime and OpenBLAS in {faster} of {len(results)}"
        " measurements.\n\n"
        "![Speed-up over the fastest peer, for every workload](docs/images/speed.svg)"
    )


def generated_files() -> dict[Path, str]:
    page = PAGE.read_text(encoding="utf-8")
    results = results_of(page)
    before, rest = README.read_text(encoding="utf-8").split(BEGIN)
    figures = f"{models_summary(page)}\n\n{workloads_summary(results)}"
    readme = f"{before}{BEGIN}\n\n{figures}\n\n{END}{rest.split(END)[1]}"
    return {CHART: chart(results), README: readme}


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
