"""Reading a CSV file of a million rows, against pandas: python -m benchmarks.tables"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pinnsweep.tables import read_table

ROWS = 1_000_000
LIMIT = 2  # times pandas' time


def seconds(read: Callable[..., object], *arguments: object) -> float:
    """Return the least process time of three calls."""
    times = []
    for _ in range(3):
        start = time.process_time()
        read(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    random, worst = np.random.default_rng(0), 0.0
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        for digits in (17, 6):
            np.savetxt(
                file,
                random.normal(size=(ROWS, 3)),
                f"%.{digits}g",
                ",",
                header="x,t,u",
                comments="",
            )
            ours, theirs = seconds(read_table, file, ["x", "t"], ["u"]), seconds(pd.read_csv, file)
            exact = np.loadtxt(file, delimiter=",", skiprows=1).T
            np.testing.assert_array_equal(list(read_table(file, ["x", "t"], ["u"]).values()), exact)
            print(
                f"{digits} digits: {ours:.2f} s, pandas {theirs:.2f} s, {ours / theirs:.2f} times"
            )
            worst = max(worst, ours / theirs)
        for width in (784, 7840):
            names = [f"pixel{i}" for i in range(width)]
            np.savetxt(
                file,
                random.integers(256, size=(10, width)),
                "%d",
                ",",
                header=",".join(names),
                comments="",
            )
            print(f"10 rows of {width} columns: {seconds(read_table, file, names):.3f} s")
    if worst > LIMIT:
        raise SystemExit(f"Reading takes more than {LIMIT} times pandas' time.")


if __name__ == "__main__":
    main()
