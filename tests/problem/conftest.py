import textwrap
from pathlib import Path

import numpy as np
import pytest
import yaml

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem import load_problem
from pinnsweep.scoring import scorer_of
from pinnsweep.support.errors import InputError

SAMPLES = Path(__file__).with_name("problems")


@pytest.fixture
def load(tmp_path):
    """A problem from its YAML, saved beside tables that are given as columns by name."""

    def load(text, **tables):
        for name, columns in tables.items():
            rows = np.column_stack(list(columns.values()))
            np.savetxt(tmp_path / f"{name}.csv", rows, "%.17g", ",", header=",".join(columns))
        content = text if isinstance(text, dict) else yaml.safe_load(textwrap.dedent(text))
        problem = load_problem(content, str(tmp_path / "mine.yaml"))
        scorer_of(problem)
        return problem

    return load


@pytest.fixture
def refusal(load):
    """The message with which a problem is refused, after the name of its file."""

    def refusal(text, **tables):
        with pytest.raises(InputError) as error:
            load(text, **tables)
        file, _, message = str(error.value).partition(": ")
        assert file.endswith("mine.yaml")
        assert "\n" not in message
        return message

    return refusal


@pytest.fixture
def sample():
    """The content and the path of one of the problems restated from bug reports."""

    def sample(name):
        path = SAMPLES / f"{name}.yaml"
        return yaml.safe_load(path.read_text()), str(path)

    return sample


@pytest.fixture
def term_values():
    """Each term by name on its sample, with `network(inputs, output, orders)` for derivatives."""

    def term_values(problem, samples, network, tail=None):
        found = {}
        for group, (inputs, columns) in zip(problem.groups, samples, strict=True):
            values = {"": inputs[:, 0]}
            values |= {s.name: network(inputs, *d) for s, d in group.derivatives.items()}
            values |= {s.name: column for s, column in zip(group.columns, columns.T, strict=True)}
            weights = problem.start if tail is None else tail
            values |= {s.name: np.float64(w) for s, w in zip(group.unknowns, weights, strict=True)}
            found |= {term.name: evaluate(term.formula, values) for term in group.terms}
        return found

    return term_values


@pytest.fixture
def waves():
    """A stand-in for a network, with derivatives in closed form: one plane wave an output."""

    def waves(inputs, output, orders):
        numbers = np.cos(1.0 + output + 2 * np.arange(inputs.shape[1]))
        phase = inputs @ numbers + output + sum(orders) * np.pi / 2
        return 0.7 * np.prod(numbers ** np.array(orders)) * np.sin(phase)

    return waves
