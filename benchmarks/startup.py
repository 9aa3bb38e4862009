"""What a user waits for besides training: the first compilation, a new problem, a warm start."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import heading, pinnsweep, python, table, verdict

SHORT = "steps=100"
TABLE = "experiment=depth_width"
WARM_REPEATS = 5


def main(arguments: list[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    heading(f"Start-up: whole commands with {SHORT}")
    pinnsweep(SHORT)  # writes Python's bytecode, which an installed package comes with
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder)

        def compilation(*overrides: str) -> dict[str, str]:
            """Return the cost of compiling: the command's first time, less its second."""
            before = set(cache.rglob("*"))
            first, again = (pinnsweep(SHORT, *overrides, cache=cache)[0] for _ in range(2))
            return {
                "compilation, s": f"{first.seconds - again.seconds:.2f}",
                "files compiled": str(sum(f.is_file() for f in set(cache.rglob("*")) - before)),
                "peak MB": f"{first.megabytes:.0f}",
            }

        empty, shape = compilation(TABLE), compilation("shape=5x17")
        problem = compilation("pde.equations.poisson='-u_xx/k^2 + u^3 = sin(k*x) + sin(k*x)^3'")
        # In turns, so that a drift in the machine's speed touches both alike.
        pairs = [
            (pinnsweep(SHORT, cache=cache)[0].seconds, python("-c", "import torch").seconds)
            for _ in range(WARM_REPEATS)
        ]
    firsts = {"an empty cache": empty, "a new shape": shape, "a new equation": problem}
    table([{"first run with": name, **row} for name, row in firsts.items()])
    warm, torch = map(median, zip(*pairs, strict=True))
    print(f"- A warm start takes {warm:.2f} s, and `import torch` {torch:.2f} s (medians)")
    verdict("Warm start over `import torch`", warm / torch, at_most=2)
    first = float(empty["compilation, s"]) / torch
    verdict(f"First compilation for {TABLE}, over `import torch`", first, at_most=4)
    verdict("Compilation for a new equation, s", float(problem["compilation, s"]), at_most=10)
    verdict("Files compiled for a new shape", float(shape["files compiled"]), at_most=0)


if __name__ == "__main__":
    main()
