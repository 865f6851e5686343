"""Trains the zoo's native experiments on ten seeds, and rewrites their table in docs/scores.md.

The exit status is 1 if a score is under its mark, which is the least that its file has to keep.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import HERE, TARGET, binary

PAGE = HERE.parent / "docs" / "scores.md"
HEADER = (
    "| Experiment | Steps | Score | 95% interval | Worst seed | Seconds | Published |\n"
    "|---|---:|---:|---|---:|---:|---:|\n"
)


@dataclass(frozen=True)
class Entry:
    name: str
    mark: float
    published: str


ZOO = [
    Entry("dqn-acrobot", -80, "-76.6"),
    Entry("dqn-mountain-car", -110, "-100.8"),
    Entry("dqn-taxi", 7.5, ""),
    Entry("ppo-acrobot", -80, "-73.5"),
    Entry("ppo-mountain-car", -115, "-110.4"),
    Entry("ppo-pendulum", -170, "-172.2"),
    Entry("sac-mountain-car-continuous", 90, "94.7"),
]


def score(entry: Entry, seeds: list[int]) -> tuple[str, bool]:
    """Its row of the table, and whether it reached its mark."""
    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        sweep, out = Path(folder, "sweep.ron"), Path(folder, "runs")
        settings = '{"threads": 1, "evaluation": (every: AtEnd, episodes: 100)}'
        sweep.write_text(f'Sweep(experiment: "{entry.name}", seeds: {seeds}, set: {settings})')
        subprocess.run([binary(), "sweep", sweep, "--out", out], check=True, stdout=sys.stderr)
        compared = subprocess.check_output([binary(), "compare", out, "--json"])
        summaries = [json.loads(path.read_text()) for path in out.glob("*/summary.json")]
    iqm = json.loads(compared)["groups"][0]["iqm"]
    is_reached = iqm["value"] >= entry.mark
    if not is_reached:
        print(f"{entry.name} missed its mark of {entry.mark:g}", file=sys.stderr)
    digits = 2 if abs(entry.mark) < 10 else 1
    cells = [
        f"`{entry.name}`",
        f"{summaries[0]['steps']:,}",
        f"{iqm['value']:.{digits}f}",
        " to ".join(f"{end:.{digits}f}" for end in iqm["interval"]),
        f"{min(summary['return_mean'] for summary in summaries):.{digits}f}",
        f"{statistics.median(summary['train_seconds'] for summary in summaries):.1f}",
        entry.published,
    ]
    return f"| {' | '.join(cells)} |\n", is_reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, help="print the table for other seeds instead")
    first = parser.parse_args().first_seed
    seeds = [(101 if first is None else first) + offset for offset in range(10)]
    rows, reached = zip(*(score(entry, seeds) for entry in ZOO), strict=True)
    table = HEADER + "".join(rows)
    print(table, end="")
    if first is None:
        before, rest = PAGE.read_text().split(HEADER.rstrip())
        PAGE.write_text(before + table + rest[rest.index("\n\n") + 1 :])
    sys.exit(0 if all(reached) else 1)


if __name__ == "__main__":
    main()
