"""Mesh files, through meshio: their cells and named groups, and their point data as a table."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.support import limits
from pinnsweep.support.errors import InputError
from pinnsweep.support.extras import require_extra
from pinnsweep.support.text import unreadable
from pinnsweep.tables.array_files import Arrays

# The files that are read as meshes where a table is expected. A shape may be in any of meshio's.
MESH_FILES = (".msh", ".stl", ".vtu", ".vtk", ".inp", ".mesh", ".obj", ".ply", ".off", ".xdmf")
_ENTITIES = ("point", "curve", "surface", "volume")


class CellBlock(NamedTuple):
    kind: str  # meshio's name, such as triangle6
    dimension: int
    nodes: np.ndarray  # [cells, nodes of each]
    groups: dict[str, np.ndarray]  # for each named group, whether each cell is in it


class MeshFile(NamedTuple):
    points: np.ndarray  # [nodes, 3]
    blocks: list[CellBlock]
    data: dict[str, np.ndarray]  # at the nodes

    @property
    def is_flat(self) -> bool:
        """Return whether all nodes lie in one plane of constant z."""
        return bool(np.ptp(self.points[:, 2]) <= 1e-9 * np.ptp(self.points, axis=0).max())

    def trimmed(self) -> "MeshFile":
        """Return the cells of the highest dimension, and only the nodes that they use."""
        top = max((block.dimension for block in self.blocks), default=0)
        if not top:
            return self
        blocks = [block for block in self.blocks if block.dimension == top]
        used = np.unique(np.concatenate([block.nodes.ravel() for block in blocks]))
        blocks = [block._replace(nodes=np.searchsorted(used, block.nodes)) for block in blocks]
        return MeshFile(self.points[used], blocks, {k: v[used] for k, v in self.data.items()})

    def arrays(self, unit: float, coordinates: Sequence[str] = ()) -> Arrays:
        """Return the point data and the positions, where data of the same name take precedence.

        The positions are x, y and z, and also the first `coordinates` if there are enough of those.
        """
        positions, count = unit * self.points.T, 2 if self.is_flat else 3
        own = coordinates[:count] if len(coordinates) >= count else ()
        columns = dict(zip("xyz", positions, strict=True)) | dict(zip(own, positions, strict=False))
        return {name: column.copy for name, column in (columns | self.data).items()}


def mesh_unit(entry: Mapping[str, Any]) -> float:
    with suppress(ValueError):
        if 0 < (unit := float(str(entry.get("unit", 1)))) < float("inf"):
            return unit
    raise InputError(
        f"`unit` is {entry['unit']!r}. Give the number that multiplies the file's coordinates, "
        "such as 1e-3 for millimetres."
    )


def read_mesh(path: Path) -> MeshFile:
    require_extra("mesh", "A mesh file", "meshio")
    try:
        if (size := path.stat().st_size) > limits.MESH_BYTES:
            raise InputError(
                f"it has {size / 1e6:,.0f} MB, and the limit is {limits.MESH_BYTES / 1e6:,.0f}. "
                "Only the boundary matters, so save a coarser mesh, or its surface alone."
            )
        # meshio prints what its readers find wrong, and exits if none succeeds.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            with warnings.catch_warnings(action="ignore"):
                mesh = _through_meshio(path)
            points, blocks = np.asarray(mesh.points), list(_blocks(mesh))
    except OSError as error:
        raise unreadable(path, error) from None
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # a damaged file raises whatever its reader meets
        raise InputError(_why_unread(path, error)) from None
    numbered = all(0 <= b.nodes.min() <= b.nodes.max() < len(points) for b in blocks)
    if points.ndim != 2 or not (len(points) and numbered and np.isfinite(points).all()):
        raise InputError("its nodes are missing, or not finite. Mesh the shape, and save it again.")
    if points.dtype.itemsize == 4:  # so that a face at 0.1 is at 0.1
        values, where = np.unique(points, return_inverse=True)
        points = values.astype(str).astype(float)[where]
    points = np.pad(points[:, :3].astype(float), ((0, 0), (0, max(3 - points.shape[1], 0))))
    data = {k: np.asarray(v) for k, v in mesh.point_data.items() if not k.startswith("gmsh:")}
    return MeshFile(points, blocks, data)


def _through_meshio(path: Path) -> Any:
    import meshio

    if (suffix := path.suffix.lower()) == ".stl":
        content = path.read_bytes()
        if len(content) != 84 + 50 * int.from_bytes(content[80:84], "little"):
            with TemporaryDirectory() as folder:  # as text, which meshio reads only if it is tidy
                lines = filter(bytes.strip, content.lower().splitlines())
                Path(folder, "tidy.stl").write_bytes(b"\n".join(lines))
                return meshio.read(Path(folder, "tidy.stl"))
    return meshio.read(path, "gmsh" if suffix == ".msh" else None)


def _why_unread(path: Path, error: BaseException) -> str:
    if path.suffix.lower() in (".step", ".stp", ".iges", ".igs", ".brep", ".geo"):
        return "this is a drawing, not a mesh. Mesh it with Gmsh, and give the .msh file."
    if isinstance(error, ImportError):
        return f"this format needs {error.name}. Install it, or save the mesh as .msh or .vtu."
    if "Incompatible cell data" in str(error):
        return (
            "some of its elements are in no physical group, which meshio cannot read. Save it "
            "without Mesh.SaveAll, and with the body itself in a physical group."
        )
    return (
        f"it cannot be read as a {path.suffix} mesh, so it is damaged or of another format. Save "
        "it again as Gmsh (2.2 or 4.1), STL, .vtu or .vtk."
    )


def _blocks(mesh: Any) -> Iterator[CellBlock]:
    """Yield the cells with their groups. A physical group without a name goes by its number."""
    tags = mesh.cell_data.get("gmsh:physical")
    titles = {tuple(np.ravel(key).tolist()): name for name, key in mesh.field_data.items()}
    for index, cells in enumerate(mesh.cells):
        groups: dict[str, np.ndarray] = {}
        members = {k: sets[index] for k, sets in mesh.cell_sets.items() if ":" not in k}
        for tag in np.unique(tags[index]).tolist() if tags else ():
            name = titles.get((tag, cells.dim), f"{_ENTITIES[cells.dim]}_{tag}")
            members |= {name: np.flatnonzero(tags[index] == tag)} if tag else {}
        for name, rows in members.items():
            if rows is not None and len(rows):
                name = re.sub(r"^(?=\d)|\W+", "_", name.strip())
                groups[name] = groups.get(name, False) | np.isin(np.arange(len(cells)), rows)
        if len(cells):
            yield CellBlock(cells.type, cells.dim, np.asarray(cells.data, int), groups)
