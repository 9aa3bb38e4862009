"""`pinnsweep export`: a trained solution as an ONNX model, in the problem's own units."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from pinnsweep.geometry.samplers import sobol
from pinnsweep.nets.network import clone
from pinnsweep.nets.piecewise import Piecewise
from pinnsweep.store.records import Record
from pinnsweep.support.errors import InputError
from pinnsweep.trained.solution import Solution, rebuild
from pinnsweep.trained.writers import save

_TRACED_POINTS = 211  # a prime, so that the tracer takes no width of a layer for the batch size
_CHECKED_POINTS = 500
_TOLERANCE = {torch.float64: 1e-8, torch.float32: 1e-3}  # of each output's largest value
_NOT_IN_ONNX = {"Table": "a table", "besselj": "besselj", "besseli": "besseli"}


class _EveryPart(nn.Module):
    """Time windows without data-dependent shapes: it evaluates all, and selects one per point."""

    def __init__(self, windows: Piecewise) -> None:
        super().__init__()
        self.windows = windows

    def forward(self, x: Tensor) -> Tensor:
        windows = self.windows
        time = x[:, windows.axis : windows.axis + 1]
        value, *later = (part(x) for part in windows.parts)
        for number, other in enumerate(later):
            value = torch.where(time > windows.edges[number], other, value)
        return value


def export(record: Record, out: Path) -> str:
    """Write the model once ONNX Runtime has reproduced the run with it. Return what it holds."""
    solution = rebuild(record).requires_grad_(False)
    if found := {name for name, _ in solution.readout.formulas.steps} & _NOT_IN_ONNX.keys():
        raise InputError(
            f"The `ansatz` or `define` of run {record.run} uses {_NOT_IN_ONNX[min(found)]}, which "
            "ONNX cannot express. Use `pinnsweep predict`, or `pinnsweep.load` in Python."
        )
    low, high = np.array(solution.readout.bounds).T
    points = low + (high - low) * sobol((0, 0), range(1), _CHECKED_POINTS, len(low))[0]
    expected = solution(torch.from_numpy(points)).detach().numpy()
    for dtype in _TOLERANCE:  # ONNX Runtime has some functions in float32 alone
        try:
            content = _convert(solution, torch.tensor(points[:_TRACED_POINTS], dtype=dtype))
            gap = _gap(content, torch.tensor(points, dtype=dtype).numpy(), expected)
        except Exception as error:  # a user's module may fail in any way
            reason = str(error).strip().partition("\n")[0]
            continue
        if gap <= _TOLERANCE[dtype]:
            save(out, content)
            return (
                f"Wrote {out}: points [n, {len(low)}] ({', '.join(solution.coordinates)}) to "
                f"values [n, {len(solution.fields)}] ({', '.join(solution.fields)}), in "
                f"{str(dtype).removeprefix('torch.')}. ONNX Runtime matches the run to {gap:.0e}."
            )
        reason = f"its values differ from the run's by {gap:.0e}"
    raise InputError(
        f"The network of run {record.run} does not convert to ONNX: {reason}. Use "
        "`pinnsweep predict`, or `pinnsweep.load` in Python."
    )


def _convert(solution: Solution, points: Tensor) -> bytes:
    solution = clone(solution).to(points.dtype)
    if isinstance(solution.network, Piecewise):
        solution.network = _EveryPart(solution.network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Tracing first turns the derivatives that autograd takes into plain operations.
        graph = make_fx(solution, tracing_mode="symbolic", _allow_non_fake_inputs=True)(points)
        program = torch.onnx.export(
            graph.eval(),
            (points,),
            input_names=["points"],
            output_names=["values"],
            dynamic_shapes=({0: "n"},),
            optimize=False,  # the optimiser drops terms as small as 1e-8
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["coordinates"] = ",".join(solution.coordinates)
    program.model.metadata_props["fields"] = ",".join(solution.fields)
    return program.model_proto.SerializeToString()


def _gap(content: bytes, points: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest difference from the expected values, over each output's size."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    (found,) = onnxruntime.InferenceSession(content, options).run(None, {"points": points})
    defined = np.isfinite(expected)
    sizes = np.where(defined, abs(expected), 0).max(axis=0)
    return float(np.where(defined, abs(found - expected) / np.where(sizes, sizes, 1), 0).max())
