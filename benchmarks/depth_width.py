"""`pinnsweep experiment=depth_width`, start-up included, against a plain loop's 18 runs."""

import argparse
import json
from statistics import median

from benchmarks.cases import REPEATS, SHAPES, Case
from benchmarks.measure import heading, pinnsweep, python, table, verdict


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=Case.steps)
    parser.add_argument("--no-plain", action="store_true", help="skip the loop's several minutes")
    parser.add_argument("--plain-share", type=float, default=1, help="of the steps, scaled up")
    options = parser.parse_args(arguments)
    heading("The depth-and-width table: the whole command on all cores, the plain loop on one")

    pinnsweep("experiment=depth_width", "steps=1")  # fills the kernel cache
    command = ("experiment=depth_width", f"steps={options.steps}")
    repeats = sorted((pinnsweep(*command) for _ in range(REPEATS)), key=lambda r: r[0].seconds)
    ours, rows = repeats[REPEATS // 2]
    wholes = {"pinnsweep": ours}
    names = {(str(case.depth), str(case.width)): name for name, case in SHAPES.items()}
    runs = {
        "pinnsweep": [
            (
                names[row["depth"], row["width"]],
                float(row["seconds"]),
                float(row["rel_l2"] or "inf"),
            )
            for row in sorted(rows, key=lambda row: int(row["seed"]))
        ]
    }
    if not options.no_plain:
        steps = max(round(options.steps * options.plain_share), 1)
        plain, scale = python("-m", "benchmarks.loops.plain_loop", steps), options.steps / steps
        records = [json.loads(line) for line in plain.output.splitlines()]
        runs["plain loop"] = [(r["shape"], scale * r["seconds"], r["error"]) for r in records]
        untaken = (scale - 1) * sum(record["seconds"] for record in records)
        plain = wholes["plain loop"] = plain._replace(seconds=plain.seconds + untaken)
        if untaken:
            print(f"- The plain loop took {steps} steps; its times are scaled to {options.steps}")

    table([_row(shape, runs) for shape in SHAPES])
    for name, whole in wholes.items():
        print(f"- {name}: {whole.seconds:.2f} s, largest process {whole.megabytes:.0f} MB")
    print(f"- pinnsweep's is the median of {', '.join(f'{r.seconds:.2f}' for r, _ in repeats)} s")
    verdict("Largest pinnsweep process, GB", max(r.megabytes for r, _ in repeats) / 1e3, at_most=1)
    if not options.no_plain:
        verdict("Times faster than the plain loop", plain.seconds / ours.seconds, at_least=60)


def _row(shape: str, runs: dict[str, list[tuple[str, float, float]]]) -> dict[str, str]:
    row = {"network": shape}
    for contestant, all_runs in runs.items():
        _, seconds, errors = zip(*(run for run in all_runs if run[0] == shape), strict=True)
        row[f"{contestant}, s a run"] = f"{median(seconds):.3f}"
        row[f"{contestant}, errors"] = " ".join(f"{error:.1e}" for error in errors)
    return row


if __name__ == "__main__":
    main()
