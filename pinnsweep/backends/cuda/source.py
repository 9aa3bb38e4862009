"""Lays out a block's shared memory, places the barriers, and writes the whole kernel's source."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pinnsweep.backends.cuda import library, phases
from pinnsweep.backends.cuda.phases import PACK_BYTES, Phase, Tile
from pinnsweep.compiler import abi
from pinnsweep.compiler.operands import Buffer
from pinnsweep.compiler.schedule import Schedule

TILE_POINTS = (64, 32, 16, 8, 4)  # a group takes the first that fits


class GroupShape(NamedTuple):
    schedule: Schedule
    width: int  # the numbers of one point
    most: int  # points in a tile


class Source(NamedTuple):
    text: str
    shared_bytes: int  # to ask for at launch


def tile_points(count: int) -> int:
    """Return the most points that a tile should have in a group of so many."""
    return min((points for points in TILE_POINTS if points >= count), default=TILE_POINTS[0])


@lru_cache(maxsize=64)
def generate(
    groups: tuple[GroupShape, ...], tensors: int, dtype: str, sharded: bool, room: int
) -> Source | None:
    """Return the kernel for these groups, or None if it cannot fit `room` bytes of shared memory.

    The untrained numbers are the `tensors` of the network, and then each group's constants.
    """
    itemsize, size = np.dtype(dtype).itemsize, groups[0].schedule.size
    pack, room = PACK_BYTES // itemsize, (room - 8 * phases.THREADS) // itemsize  # less `squares`

    def aligned(count: int) -> int:
        return -(-count // pack) * pack

    gradient = aligned(size)
    fixed = gradient + aligned(size + 1)
    counts = (len(group.schedule.constants.values) for group in groups)
    *constants, end = accumulate(counts, initial=fixed + tensors)
    if end > room:
        return None
    loops, peak = [], end
    for number, (schedule, width, most) in enumerate(groups):
        bases = {abi.WEIGHTS: 0, abi.GRADIENT: gradient, abi.TENSORS: fixed}
        bases[abi.CONSTANTS], instructions = constants[number], schedule.gradient()
        for points in TILE_POINTS[TILE_POINTS.index(most) :]:
            tile = Tile(instructions, points, itemsize, bases)
            places = _allocate(tile, aligned(end))
            if (need := max(tile.reach, *(place.stop for place in places.values()))) <= room:
                break
        else:
            return None
        loops.append(_loop(number, width, tile, places))
        peak = max(peak, need)
    sizes = {"THREADS": phases.THREADS, "GROUPS": len(groups), "SIZE": size, "GRADIENT": gradient}
    sizes |= {"FIXED": fixed, "FIXED_SIZE": end - fixed}
    lines = [
        f"typedef {'float' if itemsize == 4 else 'double'} real;",
        f"#define SHARDED {int(sharded)}",
        *(f"const int {name} = {value};" for name, value in sizes.items()),
        library.ROUTINES,
        "// The shards take the tiles of all groups in turn.",
        "ROUTINE add_gradient(const Job &job, const real *data, int draw, int tile, int shards) {",
        *loops,
        "}",
        library.ENTRIES,
    ]
    return Source("\n".join(lines), peak * itemsize)


def _allocate(tile: Tile, start: int) -> dict[Buffer, range]:
    """Give each buffer the lowest place that is free from its first phase to its last."""
    last = {b: i for i, phase in enumerate(tile.phases) for b in (*phase.reads, *phase.writes)}
    places: dict[Buffer, range] = {}
    live: list[Buffer] = []
    for position, phase in enumerate(tile.phases):
        for buffer in (b for b in dict.fromkeys(phase.writes) if b not in places):
            # A thread reads all it needs of a row before it writes that row.
            spent = (b for b in live if last[b] == position and b not in phase.writes)
            shape = phase.rows, buffer.columns
            old = next((b for b in spent if (b.rows, b.columns) == shape), None)
            if old and buffer.rows == phase.rows:
                live.remove(old)
                places[buffer] = places[old]
            else:
                size = buffer.rows * tile.stride(buffer)
                places[buffer] = _lowest_gap([places[b] for b in live], start, size)
            live.append(buffer)
        live = [buffer for buffer in live if last[buffer] > position]
    return places


def _lowest_gap(taken: Iterable[range], start: int, size: int) -> range:
    for place in sorted(taken, key=lambda place: place.start):
        if start + size <= place.start:
            break
        start = place.stop
    return range(start, start + size)


def _loop(number: int, width: int, tile: Tile, places: dict[Buffer, range]) -> str:
    """Return the loop over one group's tiles. Spare lanes repeat the last point, unweighted."""
    points = tile.points
    lines = [
        f"{{ const int count = job.counts[{number}], p = threadIdx.x % {points};",
        f"const int tiles = (count + {points - 1}) / {points};",
        *(f"real *const {tile.names[b]} = s + {place.start};" for b, place in places.items()),
        *(f"const int {tile.names[b]}_pack = {place.start} / PACK;" for b, place in places.items()),
        "#pragma unroll 1",
        "for (; tile < tiles; tile += shards) {",
        f"const bool counts = tile * {points} + p < count;",
        f"const long long index = min(tile * {points} + p, count - 1);",
        f"const real *share = data + job.shares[{number}] + index;",
        f"const real *point = data + job.points[{number}];",
        f"point += (1LL * draw * count + index) * {width};",
        *_with_barriers(tile.phases, places),
        "__syncthreads();",
        "} tile -= tiles; }",
    ]
    return "\n".join(lines)


def _with_barriers(phases: Sequence[Phase], places: dict[Buffer, range]) -> Iterator[str]:
    """Yield the phases' code, with a barrier before each that conflicts with an earlier one."""

    def overlap(these: Iterable[Buffer], those: Iterable[Buffer]) -> bool:
        pairs = ((places[a], places[b]) for b in those for a in these)
        return any(a.start < b.stop and b.start < a.stop for a, b in pairs)

    unfinished: list[Phase] = []
    for phase in phases:
        if any(
            overlap(phase.writes, (*other.reads, *other.writes))
            or overlap(phase.reads, other.writes)
            or phase.gradient & other.gradient
            for other in unfinished
        ):
            unfinished = []
            yield "__syncthreads();"
        unfinished.append(phase)
        yield phase.code
