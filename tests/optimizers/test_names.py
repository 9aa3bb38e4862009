import pytest

from pinnsweep.optimizers.names import check
from pinnsweep.settings.schema import Stage
from pinnsweep.support.errors import InputError


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (Stage("lbgfs"), "Unknown optimiser 'lbgfs'. Did you mean 'lbfgs'?"),
        (Stage(schedule="cosin"), "schedule=cosin is not valid. Did you mean 'cosine'?"),
        (Stage("sgd", options={"momentun": 0.5}), "sgd has no option 'momentun'. Did you mean"),
        (Stage(lr=-1), "lr=-1 is not valid. Give a number above 0,"),
        (Stage(steps=2.5), "steps=2.5 is not valid. Give a whole number"),
        (Stage(options={"beta1": 1}), "beta1=1 is not valid. Give a number from 0 up to"),
        (Stage("lm", options={"geodesic": 3}), "geodesic=3 is not valid. Give true or false."),
    ],
)
def test_a_bad_stage_is_refused_with_the_fix(stage, message):
    with pytest.raises(InputError) as error:
        check(stage)
    assert message in str(error.value)


def test_stages_that_train_alike_become_equal():
    assert check(Stage("lm", lr=0.1, clip=1, schedule="cosine")) == check(Stage("lm", lr=None))
    assert check(Stage(decay_rate=0.5, options={"beta1": 0.9})) == check(Stage(lr=None))
    decaying = Stage(schedule="exponential", decay_rate=0.5)
    assert check(decaying).decay_rate == 0.5
