"""Turns samples into a Markdown table and a chart."""

import statistics
from dataclasses import dataclass

from workloads import Sample

HEADING = "| Workload | Figure | Medians | Ratio | Target |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of a workload's first figure."""

    ratio: float
    at_least: bool = False

    def verdict(self, ratio: float) -> str:
        is_met = ratio >= self.ratio if self.at_least else ratio <= self.ratio
        return f"{'at least ' if self.at_least else ''}{self.ratio:.2f}, {'met' if is_met else 'missed'}"


@dataclass(frozen=True)
class Result:
    """The samples of each contestant. The ratio is the second's median over the first's."""

    workload: str
    samples: dict[str, list[Sample]]
    target: Target | None

    def metrics(self) -> list[str]:
        return list(next(iter(self.samples.values()))[0])

    def values(self, metric: str) -> dict[str, list[float]]:
        return {name: [sample[metric] for sample in taken] for name, taken in self.samples.items()}

    def ratio(self, metric: str) -> float:
        first, second, *_ = map(statistics.median, self.values(metric).values())
        return second / first

    def rows(self) -> str:
        rows = []
        for index, metric in enumerate(self.metrics()):
            medians = ", ".join(f"{name} {cell(values)}" for name, values in self.values(metric).items())
            ratio, target = self.ratio(metric), ""
            if index == 0 and self.target:
                target = self.target.verdict(ratio)
            rows.append(f"| {self.workload} | {metric} | {medians} | {ratio:.2f} | {target} |")
        return "\n".join(rows)


def cell(values: list[float]) -> str:
    """The median, and half the range of the rounds if there are several."""
    median = statistics.median(values)
    shown = f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
    if len(values) == 1:
        return shown
    return f"{shown} ±{(max(values) - min(values)) / 2 / median if median else 0:.0%}"


def chart(results: list[Result]) -> str:
    """A bar for each result that has a target, as SVG."""
    bars = [(result, result.metrics()[0], result.target.ratio) for result in results if result.target]
    left, top, step = 260, 56, 26
    scale = 420 / max(1, *(max(result.ratio(metric), target) for result, metric, target in bars))
    bottom = top + step * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="750" height="{bottom + 12}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Ratio to rmcp. Lower is better; a tick is the target.</text>',
        f'<text x="{left + scale:.0f}" y="{top - 8}" text-anchor="middle">rmcp</text>',
        f'<path d="M{left + scale:.0f} {top - 4}V{bottom}" stroke="#888" stroke-dasharray="4"/>',
    ]
    for index, (result, metric, target) in enumerate(bars):
        y, ratio = top + step * index, result.ratio(metric)
        parts += [
            f'<text x="{left - 10}" y="{y + 14}" text-anchor="end">{result.workload} ({metric})</text>',
            f'<rect x="{left}" y="{y}" width="{ratio * scale:.0f}" height="18" fill="#3b76af"/>',
            f'<path d="M{left + target * scale:.0f} {y - 2}v22" stroke="black" stroke-width="2"/>',
            f'<text x="{left + max(ratio, target) * scale + 8:.0f}" y="{y + 14}">{ratio:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
