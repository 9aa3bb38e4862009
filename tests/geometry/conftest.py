import numpy as np
import pytest

from pinnsweep.formulas.parser import parse_placed, parse_test
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.reading.files import TableFiles


class Shaped:
    """A domain with a region, whose places and tests are typed as in a problem file."""

    def __init__(self, region, axes="xy", file="mine.yaml", **more):
        domain = axes if isinstance(axes, dict) else {x: [-1, 1] for x in axes}
        region = {"cut": region} if isinstance(region, str) else region
        content = {"domain": domain, "region": region, "equations": {"e": "u = 1"}, **more}
        model, self.scope = read_model(content, TableFiles(content, str(file)))
        self.model, self.domain, self.finder = model, model.domain, PlaceFinder(model.domain)

    def place(self, text=""):
        return self.finder.place(parse_placed(f"1 {text}", self.scope)[1])

    def test(self, text):
        return parse_test(text, self.scope)

    def measure(self, place="", cells=1, order=8, breaks=()):
        """Sum the weights over a tiling with so many cells along each axis."""
        place = self.place(place) if isinstance(place, str) else place
        ticks = np.linspace(self.domain.low, self.domain.high, cells + 1)
        axes = np.arange(ticks.shape[1])
        return sum(
            piece.weights.sum()
            for index in map(np.array, np.ndindex(*[cells] * len(axes)))
            for piece in place.quadrature(ticks[index, axes], ticks[index + 1, axes], order, breaks)
        )

    def leak(self, low, high, order=8):
        """Return by how much the divergence theorem fails in a box, over the size of its terms."""
        low, high = np.array(low, float), np.array(high, float)
        interior, widths = self.place(), high - low
        wave = np.array([1.7, -2.1, 1.3])[: len(low)] / widths

        def field(x):
            return np.exp(1j * (x - low) @ wave)

        inside, wall = (self.place(p).quadrature(low, high, order) for p in ("", "on boundary"))
        for piece in inside + wall:
            assert (piece.weights > 0).all()
            assert ((low - 1e-11 <= piece.x) & (piece.x <= high + 1e-11)).all()
        total = sum(1j * wave * (q.weights @ field(q.x)) for q in inside) + 0j * wave
        total -= sum((q.weights * field(q.x)) @ q.normals for q in wall)
        for axis in range(len(low)):
            for side, end in ((-1, low), (1, high)):
                a, b = low.copy(), high.copy()
                a[axis] = b[axis] = end[axis]
                for q in interior.quadrature(a, b, order):
                    total[axis] -= side * (q.weights @ field(q.x))
        return (abs(total) * widths).max() / widths.prod()


@pytest.fixture
def shaped():
    return Shaped


@pytest.fixture(scope="session")
def shared_shape():
    """`shaped` for regions that read no file. Each is read once, since that traces its boundary."""
    shapes = {}

    def shared_shape(region, axes="xy"):
        if (key := repr((region, axes))) not in shapes:
            shapes[key] = Shaped(region, axes)
        return shapes[key]

    return shared_shape
