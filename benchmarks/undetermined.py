"""Drops one condition from each of 32 well-posed problems, and sees whether `solve` notices.

Every condition below is needed, so `solve` must vouch for each whole problem and for no other. The
last column is the verdict on the run alone, without the warnings that are read off the text.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measure import heading
from pinnsweep.runner.command import Command
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.session import Session
from pinnsweep.store.sweeps import Answer
from pinnsweep.trained.evidence import verdict_on

TIME, LINE = {"t": [0, 3]}, {"x": [0, 1]}
STRIP, SQUARE = {"x": [0, 1], "t": [0, 1]}, {"x": [0, 1], "y": [0, 1]}
HOLE = {"region": {"hole": "(x - 0.4)^2 + (y - 0.5)^2 >= 0.04"}}
RATES = {"parameters": {"D": [0.1, 0.5], "k": [0, 2]}}


def box(coordinates: str) -> dict[str, list[int]]:
    return {name: [0, 1] for name in coordinates}


# For each: its domain, its equations and its conditions, divided by semicolons, and further keys.
PROBLEMS: dict[str, tuple] = {
    "pendulum": (TIME, "u_tt = -sin(u)", "u = 1 at t = 0; u_t = 0 at t = 0"),
    "chain": (TIME, "u_t = -u; v_t = u - 20*v", "u = 1 at t = 0; v = 0 at t = 0"),
    "prey": (TIME, "u_t = u*(1 - v); v_t = v*(u - 1)", "u = 2 at t = 0; v = 0.5 at t = 0"),
    "tank": (TIME, "u_t = 1 - u; v_t = u", "u = 0 at t = 0; v = 2 at t = 0"),
    "fin": (LINE, "u_xx = 25*(u - 300)", "u = 370 at x = 0; u_x = 0 at x = 1"),
    "bratu": (LINE, "u_xx = -exp(u)", "u = 0 at x = 0; u = 0 at x = 1"),
    "layer": (LINE, "u_x = 0.02*u_xx + 1", "u = 0 at x = 0; u = 0 at x = 1"),
    "beam": (
        LINE,
        "u_xxxx = 1",
        "u = 0 at x = 0; u_x = 0 at x = 0; u_xx = 0 at x = 1; u_xxx = 0 at x = 1",
    ),
    "counterflow": (LINE, "u_x = 2*(v - u); v_x = 3*(v - u)", "u = 90 at x = 0; v = 20 at x = 1"),
    "sphere": ({"x": [1, 2]}, "u_xx + 2*u_x/x = 0", "u = 1 at x = 1; u_x = -3*u at x = 2"),
    "heat": (STRIP, "u_t = 0.2*u_xx", "u = cos(x) at t = 0; u_x = 0 at x = 0; u = cos(1) at x = 1"),
    "transport": (STRIP, "u_t + u_x = 0", "u = sin(3*x) at t = 0; u = -sin(3*t) at x = 0"),
    "burgers": (STRIP, "u_t + u*u_x = 0", "u = 1 + x at t = 0; u = 1/(1 + t) at x = 0"),
    "string": (
        STRIP,
        "u_tt = u_xx",
        "u = sin(pi*x) at t = 0; u_t = 0 at t = 0; u = 0 at x = 0; u = 0 at x = 1",
    ),
    "acoustics": (
        STRIP,
        "u_t = -v_x; v_t = -u_x",
        "u = cos(pi*x) at t = 0; v = 0 at t = 0; v = 0 at x = 0; v = 0 at x = 1",
    ),
    "fisher": (
        STRIP,
        "u_t = 0.1*u_xx + 3*u*(1 - u)",
        "u = (1 + cos(pi*x))/4 at t = 0; u_x = 0 at x = 0; u_x = 0 at x = 1",
    ),
    "binding": (
        STRIP,
        "u_t = 0.1*u_xx - u + v; v_t = u - 5*v",
        "u = 1 + cos(pi*x) at t = 0; v = 0 at t = 0; u_x = 0 on boundary",
    ),
    "ring": (STRIP, "u_t + u_x = 0.01*u_xx", "u = sin(2*pi*x) at t = 0; periodic in x"),
    "plate": (
        SQUARE,
        "u_xx + u_yy = 0",
        "u = sin(pi*x) at y = 0; u_y = 0 at y = 1; u = 0 at x = 0; u = 0 at x = 1",
    ),
    "patch": (
        SQUARE,
        "u_xx + u_yy = 2*y",
        "u = x^2*y on boundary if y < 1 or not 0.4 < x < 0.52; u = x^2 at y = 1 if 0.4 < x < 0.52",
    ),
    "pipe": (SQUARE, "u_xx + u_yy = 0", "u = 0 on box; u_n = 1 on hole", HOLE),
    "cavity": (SQUARE, "u_xx + u_yy + 30*u = x", "u = 0 at x = 0; u_n = 0 on boundary if x > 0"),
    "stretch": (
        SQUARE,
        "3*u_xx + u_yy + 2*v_xy = 0; v_xx + 3*v_yy + 2*u_xy = 0",
        "u = x*y on boundary; v = y - x^2 on boundary",
    ),
    "stokes": (
        SQUARE,
        "u_xx + u_yy = p_x; v_xx + v_yy = p_y; u_x + v_y = 0",
        "u = y*(1 - y) on boundary; v = 0 on boundary; p = 0 at x = 1, y = 0.5",
        {"fields": ["u", "v", "p"]},
    ),
    "slab": (box("xyt"), "u_t = 3*laplacian(u) + 1", "u = t + x*y on boundary; u = x*y at t = 0"),
    "window": (
        box("xyz"),
        "laplacian(u) = 2*z",
        "u = x^2*z on boundary if x < 1 or not (0.3 < y < 0.62 and 0.4 < z < 0.72); "
        "u = z at x = 1 if 0.3 < y < 0.62 and 0.4 < z < 0.72",
    ),
    "oven": (
        box("xyzt"),
        "u_t = 0.2*laplacian(u)",
        "u = x^2 + y*z at t = 0; u = x^2 + y*z + 0.4*t on boundary if x < 1; u_x = 2 at x = 1",
    ),
    "room": (
        box("xyzt"),
        "u_tt = laplacian(u)",
        "u = sin(x + 2*y + 2*z) at t = 0; u_t = -3*cos(x + 2*y + 2*z) at t = 0; "
        "u = sin(x + 2*y + 2*z - 3*t) on boundary",
    ),
    "family": (
        STRIP,
        "u_t = D*u_xx - k*u",
        "u = sin(pi*x) at t = 0; u = 0 at x = 0; u = 0 at x = 1",
        RATES,
    ),
    "cascade": (
        TIME,
        "u_t = -k*u; v_t = k*u - m*v",
        "u = a at t = 0; v = 0 at t = 0",
        {"parameters": {"a": [1, 2], "k": [0.5, 1], "m": [3, 6]}},
    ),
    "heat7": (
        box("abcdeft"),
        "u_t = laplacian(u)",
        "u = a^2 + b*c at t = 0; u = a^2 + b*c + 2*t on boundary if a < 1; u_a = 2 at a = 1",
    ),
    "poisson10": (
        box("abcdefghjk"),
        "laplacian(u) = 2",
        "u = a^2 + b*c on boundary if a < 1; u = 1 + b*c at a = 1",
    ),
}


def solved(name: str, dropped: int | None, limit: float, pool: Pool) -> tuple[Answer, Session]:
    domain, equations, conditions, *more = PROBLEMS[name]
    content = {
        "domain": domain,
        "fields": ["u", "v"][: equations.count(";") + 1],
        "equations": {f"e{i}": text for i, text in enumerate(equations.split("; "))},
        "conditions": {f"c{i}": c for i, c in enumerate(conditions.split("; ")) if i != dropped},
    }
    file = Path("conf/pde") / f"{name}{'' if dropped is None else dropped}.yaml"
    file.write_text(yaml.dump(content | dict(*more), sort_keys=False), encoding="utf-8")
    session = Session(Command([f"pde={file.stem}", f"time_limit={limit:g}"], "solve"), pool)
    with contextlib.redirect_stderr(io.StringIO()):
        session.run()
    return session.sweep.answers[0], session


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the condition to drop")
    parser.add_argument("--only", action="append", metavar="NAME", help="just this problem")
    parser.add_argument("--time-limit", type=float, default=30)
    options, wrong = parser.parse_args(), 0
    heading("One condition dropped")
    with (
        tempfile.TemporaryDirectory() as work,
        contextlib.chdir(work),
        contextlib.closing(Pool()) as pool,
    ):
        Path("conf/pde").mkdir(parents=True)
        print(f"\n{'problem':13}{'whole':9}{'without':34}{'solve':9}evidence alone")
        for name in options.only or PROBLEMS:
            conditions = PROBLEMS[name][2].split("; ")
            rng = np.random.default_rng([options.seed, list(PROBLEMS).index(name)])
            dropped = int(rng.integers(len(conditions)))
            whole, _ = solved(name, None, options.time_limit, pool)
            answer, session = solved(name, dropped, options.time_limit, pool)
            record = session.sweep.store.get(answer.run)
            alone = verdict_on(record).cause if record else answer.cause
            wrong += bool(whole.cause) + (not answer.cause)
            said = "REFUSED" if whole.cause else "vouched", "refused" if answer.cause else "VOUCHED"
            row = f"{name:13}{said[0]:9}{conditions[dropped][:32]:34}{said[1]:9}"
            print(row + (alone[:70] or "VOUCHED"), whole.cause, flush=True)
    print(f"\n{wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
