"""Every problem in conf/pde/, so that adding one tests it."""

from pathlib import Path

import pytest
from omegaconf import OmegaConf

from pinnsweep.problem import load_problem
from pinnsweep.scoring import truth_of

FILES = {
    file.stem: file for file in sorted((Path(__file__).parents[2] / "conf/pde").glob("*.yaml"))
}
CONTENTS = {name: OmegaConf.to_container(OmegaConf.load(file)) for name, file in FILES.items()}
CLOSED = [
    name
    for name, content in CONTENTS.items()
    if "equations" in content and content.get("exact", {}).keys() - content.get("quantities", {})
]
SOLVED = [name for name, content in CONTENTS.items() if "reference" in content]


def load(name, **changes):
    return load_problem(CONTENTS[name] | changes, str(FILES[name]))


@pytest.mark.parametrize("name", [name for name in FILES if name not in SOLVED])
def test_it_loads_without_a_warning(name):
    assert load(name).warnings == ()


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("name", CLOSED)
def test_the_closed_form_satisfies_every_term_as_constants_are_swept(name, factor):
    constants = dict(CONTENTS[name].get("constants", {}))
    for key in list(constants)[:1]:
        constants[key] = f"{factor}*({constants[key]})"
    problem = load(name, constants=constants)
    terms = [term.name for group in problem.groups for term in group.terms if term.kind != "data"]
    assert max(problem.mismatch[term] for term in terms) < 1e-10


@pytest.mark.parametrize("name", CLOSED)
def test_a_wrong_closed_form_would_show(name):
    exact = CONTENTS[name]["exact"]
    assert max(load(name, exact=exact | {"u": f"{exact['u']} + x/100"}).mismatch.values()) > 1e-5


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "accuracy"),
    [("burgers", 1e-12), ("allen_cahn", 1e-9), ("kdv", 1e-8), ("schroedinger", 1e-5)],
)
def test_computed_references_are_as_accurate_as_the_docs_say(name, accuracy):
    problem = load(name)
    assert problem.warnings == ()
    assert truth_of(problem).accuracy < accuracy
