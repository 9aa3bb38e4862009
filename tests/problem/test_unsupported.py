"""What cannot be stated is refused by its name, however it is typed, and sent to a recipe."""

import re
from pathlib import Path

import pytest
import yaml

RECIPES = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
BASE = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "fields": ["u", "s", "k"],
    "depends": {"s": ["t"]},
    "constants": {"tau": 0.1},
    "unknowns": {"a": 1},
}
TYPED = {
    "A point load": [
        "u_xx = delta(x - 0.5)",
        "u_xx = DiracDelta(x - 0.5)",
        "u_t = δ(t - tau)",
        "u_xx = dirac(x)",
    ],
    "A delay": [
        "s_t = -s(t - 1)",
        "s_t = s_t(t - a)",
        "s_t = s(t/2)",
        "u_t = u(x, t - tau)",
        "u_t = delay(u, tau)",
    ],
    "A moving boundary": [
        "u = 0 at x = s(t)",
        "u = 0 at x = s",
        "u = 0 at x = h(t)",
        "u = 0 at x = a",
        "u_t = u_xx if x < s",
        "s_t = -u_x(s, t)",
        "s_t = -u_x(s(t), t)",
        "u(1 - t/2, t) = 0",
        "domain: {x: [0, s(t)], t: [0, 1]}",
        "domain: {x: [0, 1 + t], t: [0, 1]}",
        "region: {front: x <= s}",
    ],
    "Contact": [
        "0 <= u ⊥ -u_xx >= 0",
        "complementarity(u, -u_xx) = 0",
        "u_xx = 1 if u > 0",
        "u_xx = 1 if u > -x^2",
    ],
}


@pytest.mark.parametrize(("recipe", "text"), [(k, text) for k in TYPED for text in TYPED[k]])
def test_it_is_sent_to_its_recipe(refusal, recipe, text):
    entry = yaml.safe_load(text) if re.match(r"\w+: ", text) else {"equations": {"a": text}}
    assert f"See '{recipe}' in docs/recipes.md." in refusal(BASE | entry)
    assert f"\n## {recipe}\n" in RECIPES


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("u_t = u(1 - u)", "u*(...)"),
        ("u_t = tau(u)", "tau*(...)"),
        ("u(0, t) = 1", "at x = 0"),
        ("u_t = sine(u)", "Did you mean 'sin'?"),
        ("u = 0 at x = 0, u = 1 at x = 1", "'u' is not a coordinate"),
    ],
)
def test_other_slips_keep_their_own_advice(refusal, text, advice):
    message = refusal(BASE | {"equations": {"a": text}})
    assert advice in message
    assert "recipes" not in message
