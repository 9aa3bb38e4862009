"""`pinnsweep export`: a trained solution as an ONNX model."""

from pathlib import Path

from pinnsweep.cli.arguments import Parser
from pinnsweep.support.extras import require_extra
from pinnsweep.trained.find import RUN_HELP, find_trained
from pinnsweep.trained.writers import check_target


def run(words: list[str]) -> int:
    parser = Parser("export", "A trained solution as an ONNX model, in the problem's own units.")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    arguments = parser.parse(words)
    check_target(arguments.out, [".onnx"])
    require_extra("export", "ONNX", "onnx", "onnxscript", "onnxruntime")
    record = find_trained(arguments.run, arguments.outputs)

    from pinnsweep.trained.export import export  # torch only now, so that bad input fails at once

    print(export(record, arguments.out))
    return 0
