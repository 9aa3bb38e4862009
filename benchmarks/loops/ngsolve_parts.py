"""The parts and flows of `benchmarks.finite_elements` as weak forms in NGSolve.

Each function takes an order, meshes its part with layers towards the singular corners, solves it,
and returns the mesh with the fields.
"""

from collections.abc import Callable, Sequence
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ

from benchmarks.measure import ROOT

Solved = tuple[Any, Sequence[Any]]
GRADING = 0.2  # of each layer of elements towards a corner


def _polygon(corners: Sequence[Sequence[float]]) -> Any:
    plane = occ.WorkPlane().MoveTo(*corners[0])
    for corner in corners[1:]:
        plane.LineTo(*corner)
    return plane.Close().Face()


def _box(x0: float, x1: float, y0: float, y1: float) -> Any:
    return _polygon([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def _disc(x: float, y: float, radius: float, name: str = "hole") -> Any:
    disc = occ.WorkPlane().Circle(x, y, radius).Face()
    disc.edges.name = name
    return disc


def _mesh(shape: Any, size: float, order: int, singular: Callable[..., bool] | None = None) -> Any:
    """Name the outermost edges, and add as many layers at singular corners as the order needs."""
    for name, way in {"left": -occ.X, "right": occ.X, "bottom": -occ.Y, "top": occ.Y}.items():
        shape.edges.Max(way).name = name
    for vertex in shape.vertices if singular else ():
        vertex.hpref = int(singular(vertex.p.x, vertex.p.y))
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=size))
    if singular:
        mesh.RefineHP(min(order, 7), GRADING)
    mesh.Curve(order)
    return mesh


def _solve(space: Any, matrix: Any, load: Any, start: Any = None) -> Any:
    a = ng.BilinearForm(matrix, symmetric=True).Assemble()
    solution = start or ng.GridFunction(space)
    rest = ng.LinearForm(load).Assemble().vec - a.mat * solution.vec
    solution.vec.data += a.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * rest
    return solution


def _elastic(
    mesh: Any, order: int, lame: tuple[float, float], load: Callable[[Any], Any], **held: str
) -> Solved:
    space = ng.VectorH1(mesh, order=order, **held)
    u, v = space.TnT()
    strain, other = ng.Sym(ng.grad(u)), ng.Sym(ng.grad(v))
    energy = lame[0] * ng.div(u) * ng.div(v) + 2 * lame[1] * ng.InnerProduct(strain, other)
    return mesh, _solve(space, energy * ng.dx, load(v)).components


def _flow(mesh: Any, order: int, viscosity: float, inflow: Any, density: float = 1.0) -> Solved:
    """Taylor-Hood elements, and Newton's method from rest."""
    velocities = ng.VectorH1(mesh, order=order, dirichlet="(?!right).*")
    space = velocities * ng.H1(mesh, order=order - 1)
    (u, p), (v, q) = space.TnT()
    viscous = viscosity * ng.InnerProduct(ng.grad(u), ng.grad(v))
    form = viscous + density * (ng.grad(u) * u) * v - ng.div(u) * q - ng.div(v) * p
    solution = ng.GridFunction(space)
    solution.components[0].Set((inflow, 0), definedon=mesh.Boundaries("left"))
    matrix = ng.BilinearForm(form.Compile() * ng.dx)
    ng.solvers.Newton(matrix, solution, maxit=10, maxerr=1e-5, inverse="umfpack", printing=False)
    return mesh, (*solution.components[0].components, solution.components[1])


ALUMINIUM, STEEL = (70e9 * 0.3 / 1.3 / 0.4, 70e9 / 2.6), (210e9 * 0.3 / 0.91, 210e9 / 2.6)


def cantilever(order: int) -> Solved:
    mesh = _mesh(_box(0, 5, 0, 1), 1.0, order, lambda x, _: x == 0)
    return _elastic(mesh, order, ALUMINIUM, lambda v: -2700 * 9.81 * v[1] * ng.dx, dirichlet="left")


def girder(order: int) -> Solved:
    beam = occ.Box((0, 0, 0), (4, 1, 1))
    beam.faces.Min(occ.X).name, beam.faces.Min(occ.X).edges.hpref = "left", 1
    mesh = ng.Mesh(occ.OCCGeometry(beam).GenerateMesh(maxh=1.0))
    mesh.RefineHP(order // 2, GRADING)
    return _elastic(mesh, order, ALUMINIUM, lambda v: -2700 * 9.81 * v[2] * ng.dx, dirichlet="left")


def perforated(order: int) -> Solved:
    plate = _box(0, 0.4, 0, 0.2)
    holes = (
        (60, 50, 20),
        (80, 140, 30),
        (170, 90, 25),
        (220, 160, 12),
        (250, 40, 8),
        (310, 110, 35),
    )
    for hole in np.array(holes) / 1000:
        plate -= _disc(*hole)
    mesh, held = _mesh(plate, 0.05, order), {"dirichletx": "left", "dirichlety": "bottom"}
    return _elastic(mesh, order, STEEL, lambda v: 1e7 * v[0] * ng.ds("right"), **held)


def hanger(order: int) -> Solved:
    outline = _polygon(
        [(0, 0), (120, 0), (120, 25), (38, 25), (38, 33), (30, 33), (30, 80), (0, 80)]
    )
    shape = outline - _disc(38, 33, 8) - _disc(95, 12, 5)
    mesh, lame = _mesh(shape, 15, order, lambda x, y: y == 80 or x == 120), np.array(STEEL) / 1e6
    return _elastic(mesh, order, tuple(lame), lambda v: -4 * v[1] * ng.ds("right"), dirichlet="top")


def heat_sink(order: int) -> Solved:
    corners = np.loadtxt(ROOT / "conf/pde/heat_sink_outline.csv", delimiter=",", skiprows=1)
    mesh = _mesh(_polygon(corners.tolist()), 0.01, order, lambda _, y: 0 < y < 0.029)
    space, air = ng.H1(mesh, order=order), ng.ds("(?!bottom).*")
    u, v = space.TnT()
    matrix = 200 * ng.grad(u) * ng.grad(v) * ng.dx + 80 * u * v * air
    return mesh, [_solve(space, matrix, 3e4 * v * ng.ds("bottom") + 80 * 300 * v * air)]


def notch(order: int) -> Solved:
    corners = [(0, 0), (0.13, 0), (0.16, 0.07), (0.17, 0), (0.3, 0.02), (0.27, 0.1), (0, 0.08)]
    mesh = _mesh(_polygon(corners), 0.05, order, lambda *_: True)
    space, air = ng.H1(mesh, order=order, dirichlet="left"), ng.ds("(?!left).*")
    (u, v), start = space.TnT(), ng.GridFunction(space)
    start.Set(500, definedon=mesh.Boundaries("left"))
    matrix = 15 * ng.grad(u) * ng.grad(v) * ng.dx + 400 * u * v * air
    return mesh, [_solve(space, matrix, 2e5 * v * ng.dx + 400 * 293 * v * air, start)]


def echo(order: int) -> Solved:
    mesh = _mesh(_box(-1, 1, -1, 1) - _disc(0.2, 0.1, 0.3), 0.15, order)
    space, box = ng.H1(mesh, order=order, complex=True), ng.ds("left|right|top|bottom")
    u, v = space.TnT()
    matrix = (ng.grad(u) * ng.grad(v) - 900 * u * v) * ng.dx - 30j * u * v * box
    wave = _solve(
        space, matrix, 30j * (ng.specialcf.normal(2)[0] - 1) * ng.exp(30j * ng.x) * v * box
    )
    return mesh, (wave.real, wave.imag)


def cylinder(order: int) -> Solved:
    post = _disc(0.2, 0.2, 0.05)
    post.edges.maxh = 0.011
    mesh = _mesh(_box(0, 2.2, 0, 0.41) - post, 0.075, order)
    return _flow(mesh, order, 1e-3, 1.2 * ng.y * (0.41 - ng.y) / 0.41**2)


def step(order: int) -> Solved:
    corners = np.array([(-2, 0), (0, 0), (0, -1), (12, -1), (12, 1), (-2, 1)]) / 1000
    mesh = _mesh(_polygon(corners.tolist()), 5e-4, order, lambda x, y: x == y == 0 or x > 0.011)
    return _flow(mesh, order, 1e-3, 0.4 * ng.y * (1e-3 - ng.y) / 1e-6, density=1000)
