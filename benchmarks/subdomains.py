"""How local networks scale: with a second core, and with ten times the subdomains."""

import argparse
from statistics import median

from benchmarks.measure import heading, pinnsweep, table, verdict

REPEATS = 5
GRIDS = ("2x1", "30x6", "95x19")  # the first shows what any run takes


def main(arguments: list[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    heading("Local networks: cylinder on one core and on all, and cantilever on fixed grids")
    turns = [True, False] * REPEATS
    runs = [pinnsweep("pde=cylinder", "net=local", one_core=k)[1][0] for k in turns]
    one, every = (median(float(run["seconds"]) for run in runs[k::2]) for k in (0, 1))
    print(f"\n- cylinder takes {one:.1f} s on one core, and {every:.1f} s on all (medians)")
    verdict("Times faster on all cores", one / every, at_least=1.6)
    changed = sum(len({run[key] for run in runs}) > 1 for key in ("loss", "rel_l2"))
    verdict("Figures that the cores change", changed, at_most=0)

    seconds, megabytes = [], []
    for grid in GRIDS:
        whole, (run,) = pinnsweep(
            "pde=cantilever", "net=local", f"subdomains={grid}", one_core=True
        )
        seconds.append(float(run["seconds"]))
        megabytes.append(whole.megabytes)
    rows = zip(GRIDS, seconds, megabytes, strict=True)
    table([{"subdomains": k, "s": f"{s:.2f}", "peak MB": f"{mb:.0f}"} for k, s, mb in rows])
    verdict("Ten times the subdomains, times the time", seconds[2] / seconds[1], at_most=35)
    growth = (megabytes[2] - megabytes[0]) / (megabytes[1] - megabytes[0])
    verdict("And times the memory, above that of the smallest run", growth, at_most=15)


if __name__ == "__main__":
    main()
