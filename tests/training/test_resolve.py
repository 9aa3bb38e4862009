from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from pinnsweep.backends.traits import Card
from pinnsweep.settings.schema import Settings, Stage
from pinnsweep.support.errors import InputError
from pinnsweep.training import cost
from pinnsweep.training.resolve import resolve


@pytest.fixture
def classifier():
    file = Path(__file__).parents[2] / "conf/pde/xor.yaml"
    return Settings("xor", yaml.safe_load(file.read_text()) | {"batch": 2}, str(file))


def test_nothing_automatic_is_left_and_resolving_again_changes_nothing(request_for):
    resolved = resolve(request_for("poisson", budget=2209))
    settings = resolved.settings
    assert (settings.net.width, settings.net.budget, resolved.weights) == (32, None, 2209)
    assert (settings.engine, settings.points, settings.sampler) == ("native", 128, "torch")
    assert resolve(settings).settings == settings


def test_the_estimate_orders_runs_by_their_cost(request_for):
    requests = [{}, {"width": 64}, {"width": 64, "engine": "torch"}]
    seconds = [resolve(request_for(**keys)).seconds for keys in requests]
    assert seconds == sorted(set(seconds))
    assert resolve(request_for(steps=10**9, max_seconds=3.0)).seconds == 3


@pytest.mark.parametrize(("name", "points"), [("lm", " or fewer points"), ("ssbroyden", "")])
def test_what_cannot_fit_in_memory_is_refused_with_advice(request_for, name, points):
    with pytest.raises(InputError) as error:
        resolve(request_for("heat", "adam", name, width=1000, points=1_000_000))
    assert str(error.value).startswith(f"{name} needs ")
    assert "GB for 2,006,001 weights and 1,000,032 residuals" in str(error.value)
    assert f"Use a smaller network{points}, or optimizer=lbfgs" in str(error.value)


def test_an_unknown_balance_is_refused(request_for):
    with pytest.raises(
        InputError, match=r"balance=gradnorm is not valid\. Did you mean 'grad_norm'"
    ):
        resolve(request_for(balance="gradnorm"))


def test_lm_is_refused_a_loss_that_is_no_sum_of_squares(classifier):
    with pytest.raises(InputError, match=r"lm needs a sum of squares.*Use optimizer=lbfgs"):
        resolve(replace(classifier, stages=(Stage("lm"),)))


def test_a_line_search_gets_all_rows_unless_minibatches_are_asked_for(classifier):
    searching = replace(classifier, stages=(Stage("lbfgs"),))
    requests = classifier, searching, replace(searching, batch=2)
    assert [resolve(request).settings.batch for request in requests] == [2, 0, 2]


def test_what_does_not_apply_is_dropped_with_a_notice(request_for, classifier):
    resolved = resolve(request_for("poisson", causal=1.0))
    assert resolved.settings == resolve(request_for("poisson")).settings
    (notice,) = resolved.notices
    assert notice == "causal does not apply to pde=poisson, which has no coordinate t."
    assert resolve(replace(classifier, balance="ntk")).settings.balance == "none"


def test_steps_that_end_long_before_max_seconds_get_a_notice(request_for):
    assert "add steps=1e9" in resolve(request_for(max_seconds=60.0)).notices[0]
    assert not resolve(request_for(max_seconds=60.0, steps=10**9)).notices


def test_adaptive_points_that_would_never_move_get_a_notice(request_for):
    (notice,) = resolve(request_for("heat", "lm", steps=150, sampler="adaptive")).notices
    assert "first moves its points at step 250" in notice
    assert not resolve(request_for("heat", "lm", sampler="adaptive", resample=10)).notices


def test_candidates_that_cannot_fit_in_memory_are_refused(request_for, monkeypatch):
    monkeypatch.setattr(cost, "free_memory", lambda: 7 * 10**9)
    assert resolve(request_for(points=10**7)).memory < 7e9
    with pytest.raises(InputError, match=r"Drawing 80,000,\d+ points needs .* fewer points"):
        resolve(request_for(points=10**7, sampler="adaptive"))


def test_dropout_is_refused_where_losses_are_compared(request_for):
    with pytest.raises(InputError, match=r"lm compares losses.*dropout=0"):
        resolve(request_for("heat", "adam", "lm", dropout=0.5))


def test_auto_chooses_one_optimiser_whatever_the_device_and_the_free_memory(
    request_for, monkeypatch
):
    def chosen(width, device="cpu", **options):
        stage = Stage("auto", 100, None, options=options)
        request = request_for("heat", stage, width=width, depth=4, points="auto", device=device)
        return resolve(request, [Card()]).settings.stages[0].optimizer

    monkeypatch.setattr(cost, "free_memory", lambda: 10**11)
    assert [chosen(40), chosen(40, "cuda")] == ["soap", "soap"]
    assert [chosen(20), chosen(40, fallback=False)] == ["auto", "auto"]
    monkeypatch.setattr(cost, "free_memory", lambda: 10**7)
    with pytest.raises(InputError, match=r"auto needs .* GB are free"):
        chosen(20)
