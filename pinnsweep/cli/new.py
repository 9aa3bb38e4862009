"""`pinnsweep new NAME`: a problem file to edit."""

import re
from pathlib import Path

from pinnsweep.cli.arguments import Parser
from pinnsweep.problem import input_files
from pinnsweep.settings import sources
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.store.files import writing
from pinnsweep.support.errors import InputError
from pinnsweep.support.files import replace_file

FOLDER = Path("conf/pde")

TEMPLATE = """\
# Heat leaves a rod through its ends. Replace each part with your own.
# For other starting points, add --from conduction, elasticity, flow or acoustics.

constants:          # numbers or formulas; override one with pde.constants.k=0.2
  k: 0.5

domain:             # the coordinates and their ranges; t is time
  x: [0, 1]
  t: [0, 1]

equations:          # u is the unknown field; u_t and u_xx are its derivatives
  heat: u_t = k*u_xx

conditions:         # each holds at a place: "on boundary", or "at x = 0"
  ends: u = 0 on boundary
  start: u = sin(pi*x) at t = 0

# A known solution only scores the runs. Without one, add reference=auto to a sweep.
# exact:
#   u: exp(-k*pi^2*t)*sin(pi*x)
"""

NEXT = """\
Wrote {file}. Edit it, or try it as it stands:

  pinnsweep describe pde={name}    # how it was read
  pinnsweep solve pde={name}       # a solution in a minute, and how far to trust it
"""


def run(words: list[str]) -> int:
    parser = Parser("new", f"Write a problem to edit, as {FOLDER}/NAME.yaml.", reads_store=False)
    parser.add_argument("name", metavar="NAME", help="what pde= will call it")
    parser.add_argument(
        "--from",
        dest="source",
        metavar="PDE",
        help="copy this problem and its tables, such as conduction, elasticity, flow or acoustics",
    )
    given = parser.parse(words)
    name = given.name.removesuffix(".yaml").removesuffix(".yml")
    if not re.fullmatch(r"[A-Za-z][\w-]{0,99}", name, re.ASCII):
        raise InputError(
            f"'{name}' cannot name a problem. Give a letter, then letters, digits, '_' or '-'."
        )
    file, present = FOLDER / f"{name}.yaml", sources.find(f"pde/{name}")
    if present and not present.is_absolute():
        raise InputError(f"{present} exists already. Edit it, or choose another name.")
    files = _copied(given.source, file) if given.source else {file: TEMPLATE.encode()}
    with writing(FOLDER):
        for path, content in files.items():
            replace_file(path, content)
    print(NEXT.format(file=" and ".join(map(str, files)), name=name), end="")
    if present:
        print(f"\nIn this folder, it takes the place of the built-in pde={name}.")
    return 0


def _copied(name: str, target: Path) -> dict[Path, bytes]:
    """Return the files to write: the problem and, if it is built in, the tables that it reads."""
    source = sources.find(f"pde/{sources.choose('pde', name)}")
    assert source is not None
    files = {target: source.read_bytes()}
    tables = input_files(read_yaml(source)[1], str(source)) if source.is_absolute() else {}
    for table in tables.values():
        copy = FOLDER / table.name
        if not copy.exists():
            files[copy] = table.read_bytes()
        elif copy.read_bytes() != table.read_bytes():
            raise InputError(
                f"pde={name} reads {table.name}, and {copy} is another table. Rename that first."
            )
    return files
