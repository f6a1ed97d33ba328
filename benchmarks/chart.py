"""Draw the chart of docs/reference/performance.md from a report of `benchmarks.locomo`."""

import argparse
import json
from pathlib import Path

from .common import Json

ROOT = Path(__file__).parent.parent
SYSTEMS = {
    "sqlite": ("Ours, SQLite", "#0b62a4"),
    "cosmos": ("Ours, Cosmos DB double", "#5fa8d8"),
    "mem0": ("mem0", "#8a8f98"),
}
METRICS = {"block": "In a block of 4,000 characters", "top_10": "In the first ten results"}
LEFT, FULL, ROW, WIDTH = 190, 420, 26, 660


def draw(results: Json) -> str:
    title = f"LoCoMo evidence recalled, in % ({results['questions']} questions)"
    parts, y = [f'<text x="16" y="26" font-size="16" font-weight="600">{title}</text>'], 34
    for metric, heading in METRICS.items():
        y += ROW
        parts.append(f'<text x="16" y="{y}" font-weight="600">{heading}</text>')
        for name, (label, colour) in SYSTEMS.items():
            if name in results:
                y += ROW
                parts += bar(y, label, results[name][metric], colour)
        y += 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 12}" width="{WIDTH}" role="img"'
            f' aria-label="{title}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def bar(y: int, label: str, percent: float, colour: str) -> list[str]:
    return [
        f'<text x="{LEFT - 10}" y="{y}" text-anchor="end">{label}</text>',
        f'<rect x="{LEFT}" y="{y - 14}" width="{FULL}" height="19" fill="#eef0f2"/>',
        f'<rect x="{LEFT}" y="{y - 14}" width="{FULL * percent / 100:.0f}" height="19" fill="{colour}"/>',
        f'<text x="{LEFT + FULL + 8}" y="{y}">{percent:.1f}</text>',
    ]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("report", type=Path, help="the --output of benchmarks.locomo")
    arguments.add_argument("--output", type=Path, default=ROOT / "docs/images/recall.svg")
    options = arguments.parse_args()
    options.output.write_text(draw(json.loads(options.report.read_text(encoding="utf-8"))), encoding="utf-8")


if __name__ == "__main__":
    main()
