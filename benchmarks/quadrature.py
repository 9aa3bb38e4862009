"""Processor time and points of the exact rules, for uncut and cut boxes."""

import time
from itertools import product

import numpy as np

from pinnsweep.formulas.parser import Where
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.problem import load_problem

STAR = [[0.9, 0.1], [0.3, 0.3], [0.1, 1], [-0.2, 0.3], [-0.8, 0.3], [-0.3, -0.2], [0.2, -0.9]]
CASES = {
    "two holes": ("xy", "(x - 0.3)^2 + y^2 >= 0.16 and (x + 0.2)^2 + (y - 0.3)^2 >= 0.09"),
    "polygon": ("xy", {"polygon": STAR}),
    "sine": ("xy", "y <= 0.5 + 0.3*sin(4*x)"),
    "cylinder": ("xyz", "x^2 + y^2 >= 0.3"),
    "ball": ("xyz", "x^2 + y^2 + z^2 >= 0.6"),
}


def main() -> None:
    print("shape      place     box    ms a box  points over an uncut rule's")
    for name, (axes, cut) in CASES.items():
        content = {"domain": {x: [-1, 1] for x in axes}, "region": {"cut": cut}}
        domain = load_problem({**content, "equations": {"e": "u = 1"}}, "mine.yaml").model.domain
        cells, order = (12, 10) if len(axes) == 2 else (4, 6)
        starts = [np.array(x) / cells * 2 - 1 for x in product(range(cells), repeat=len(axes))]
        interior, wall = (PlaceFinder(domain).place(Where(on)) for on in (None, "cut"))
        is_cut = np.array([bool(wall.quadrature(x, x + 2 / cells, order)) for x in starts])
        interior.quadrature(domain.low, domain.high, 2)
        for label, place in (("interior", interior), ("boundary", wall)):
            rows = []
            for low in starts:
                start = time.process_time()
                points = sum(len(q.x) for q in place.quadrature(low, low + 2 / cells, order))
                rows.append((1e3 * (time.process_time() - start), points / order**place.dimensions))
            for kind, chosen in (("uncut", ~is_cut), ("cut", is_cut)):
                ms, points = np.median(np.array(rows)[chosen], axis=0)
                print(f"{name:10} {label:9} {kind:6} {ms:8.2f}  {points:.1f}")


if __name__ == "__main__":
    main()
