"""Named arrays as columns: one array a column, or fields on a grid whose axes the user names."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice, permutations

import numpy as np

from pinnsweep.support.errors import InputError
from pinnsweep.tables.array_files import Arrays
from pinnsweep.tables.names import Wanted

_PART = re.compile(r"(.*\S)\s*\[([\s\d:,-]+)\]")  # X[:, 0]
_ROUNDING = 1e-6  # of the largest value: the imaginary part that a spectral solver leaves
_SHOWN = 12  # arrays in a message


def read_arrays(
    stored: Arrays, wanted: Wanted, axes: Sequence[str] | None
) -> dict[str, np.ndarray]:
    stored = {title: cache(unpack) for title, unpack in stored.items()}
    arrays, required = _chosen(stored, wanted), set(wanted.required)
    for name, array in arrays.items():
        if array.size == 0:
            raise InputError(f"the array '{name}' is empty. Save it with its values.")
        if np.isinf(array).any() or (name in required and np.isnan(array).any()):
            raise InputError(f"the array '{name}' has a value that is not finite. Remove it.")
    if axes is not None:
        return _from_grid(arrays, wanted, [str(axis) for axis in axes])
    # Arrays of one shape pair up entry by entry, so nothing has to be guessed.
    if len({(array.size,) if _is_vector(array) else array.shape for array in arrays.values()}) > 1:
        fix = _axes_hint(arrays) or _part_hint(stored, wanted)
        raise InputError(
            f"the arrays differ in shape: {_shapes(arrays)}. "
            f"{fix or 'Save each with one value for each point.'}"
        )
    return {name: array.ravel() for name, array in arrays.items()}


def _is_vector(array: np.ndarray) -> bool:
    return array.squeeze().ndim <= 1


def _chosen(stored: Arrays, wanted: Wanted) -> dict[str, np.ndarray]:
    """Return the array of each name, which may also be a part of one, such as `X[:, 0]`."""
    names = wanted.required + wanted.optional
    parts = {n: found for n in names if n not in stored and (found := _PART.fullmatch(n))}
    split = Wanted(tuple({found[1]: None for found in parts.values()}), ())
    sources = {name: list(stored)[at] for name, at in split.positions(list(stored)).items()}
    used = set(sources.values())
    titles = [*(title for title in stored if title not in used), *parts]
    if wanted.lacking(titles):
        raise InputError(f"{wanted.complaint(titles)} {_part_hint(stored, wanted)}".strip())
    arrays = {}
    for name, position in wanted.positions(titles).items():
        if part := parts.get(titles[position]):
            array = _part_of(stored[sources[part[1]]](), part)
        else:
            array = stored[titles[position]]()
        arrays[name] = _real(array, name)
    return arrays


def _part_of(array: np.ndarray, part: re.Match[str]) -> np.ndarray:
    try:
        index = [
            slice(*(int(end) if end.strip() else None for end in word.split(":")))
            if ":" in word
            else int(word)
            for word in part[2].split(",")
        ]
        return np.asarray(array[tuple(index)])
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"'{part[0]}' is no part of '{part[1]}', which has shape {array.shape}. Count from 0, "
            f'so that its first column is "{part[1]}[:, 0]".'
        ) from None


def _real(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "c":
        if abs(array.imag).max(initial=0) <= _ROUNDING * abs(array.real).max(initial=0):
            return array.real.astype(np.float64)
        fix = "Save its real and imaginary parts as two arrays."
    elif array.dtype.kind in "biuf":
        return array.astype(np.float64)
    else:
        fix = "Save it as floats."
    raise InputError(f"the array '{name}' does not hold real numbers. {fix}")


def _shapes(arrays: dict[str, np.ndarray]) -> str:
    return ", ".join(f"{name} {array.shape}" for name, array in islice(arrays.items(), _SHOWN))


def _part_hint(stored: Arrays, wanted: Wanted) -> str:
    """Return how to name one column of the first narrow matrix in the file, if there is one."""
    for title, unpack in islice(stored.items(), _SHOWN):
        if (array := unpack()).ndim == 2 and 1 < min(array.shape) <= _SHOWN:
            index = ":, 0" if array.shape[0] >= array.shape[1] else "0, :"
            name = next((n for n in wanted.required + wanted.optional if n.isidentifier()), "x")
            return (
                f"'{title}' has shape {array.shape}. If it holds several quantities, name each "
                f'as in `columns: {{{name}: "{title}[{index}]"}}`.'
            )
    return ""


def _axes_hint(arrays: dict[str, np.ndarray]) -> str:
    """Return the values of `axes` under which the arrays would be read, if there are any."""
    vectors = [name for name, array in arrays.items() if _is_vector(array) and array.size > 1]
    others = {name: array for name, array in arrays.items() if not _is_vector(array)}
    if not others or len(vectors) > 6:
        return ""
    orders = [
        f"`axes: [{', '.join(order)}]`"
        for order in permutations(vectors)
        if all(_fits(array, [arrays[axis].size for axis in order]) for array in others.values())
    ]
    if len(orders) < 2:
        return "".join(f"For values on a grid, name its axes: {order}." for order in orders)
    return (
        f"For values on a grid, name its axes in the order that the arrays have them: "
        f"{' or '.join(orders[:6])}. The file cannot tell which, as the axes are equally long; "
        "the first is the one that changes from row to row."
    )


def _fits(array: np.ndarray, shape: Sequence[int]) -> bool:
    return array.squeeze().shape == tuple(size for size in shape if size > 1)


def _from_grid(
    arrays: dict[str, np.ndarray], wanted: Wanted, axes: list[str]
) -> dict[str, np.ndarray]:
    if len(set(axes)) < len(axes) or not axes or not set(axes) <= set(arrays):
        raise InputError(
            f"`axes` is [{', '.join(axes)}], but must name coordinates, each once. "
            f"Choose from: {', '.join(wanted.required)}."
        )
    for axis in axes:
        if not _is_vector(arrays[axis]):
            raise InputError(
                f"the axis '{axis}' has shape {arrays[axis].shape}, so it is not a list of "
                "positions. If all arrays have that shape, remove `axes`."
            )
    grid = np.meshgrid(*(arrays[axis].ravel() for axis in axes), indexing="ij", sparse=True)
    shape, required = tuple(arrays[axis].size for axis in axes), set(wanted.required)
    for name, array in arrays.items():
        if name in axes or (name in required and array.size == 1):
            continue
        if not _fits(array, shape):
            raise InputError(
                f"the array '{name}' has shape {array.shape}, but `axes: [{', '.join(axes)}]` "
                f"means {shape}. List the axes in the order that the array has them."
            )
        arrays[name] = array.reshape(shape)
    arrays |= dict(zip(axes, grid, strict=True))
    return {name: np.broadcast_to(array, shape).flatten() for name, array in arrays.items()}
