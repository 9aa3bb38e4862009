"""What releases have offered. Add to these lists at each release, and never take from them."""

import inspect
from pathlib import Path

import pytest

import pinnsweep
from pinnsweep import cli
from pinnsweep.runner.command import Command
from pinnsweep.settings import schema, sources

FLAGS = {
    "": "-m describe report check predict",
    "describe": "KEY=VALUE",
    "report": "--outputs --format --out --figures text md csv json latex html runs",
    "check": "--outputs",
    "predict": "--outputs",
}
GROUPS = {
    "pde": """advection allen_cahn burgers growing_noise heat heat_inverse helmholtz helmholtz_wang
        kdv klein_gordon kovasznay poisson poisson2d reaction schroedinger two_class wave xor""",
    "net": "mlp modified pirate resnet",
    "optimizer": "adam adam_lbfgs adam_ssbroyden adamw lbfgs lm sgd soap ssbroyden",
    "experiment": """allen_cahn_precise burgers_precise depth_width depth_width_lm
        helmholtz_precise search wang_helmholtz""",
    "via": "joblib local slurm",
}
SETTINGS = """
    width=8 depth=2 shape=3x32,modified:3x26,40-40-20 budget=500
    activation=tanh,sigmoid,sin,softplus,silu,swish,gelu,elu,selu,relu,leaky_relu,prelu,maxout
    init=torch,glorot,he,lecun,orthogonal,siren embedding=none,fourier,off fourier_scale=3
    factorize=true,no layer_norm=true dropout=0.1,off steps=0,1e4 lr=1e-2 dtype=float32,float64
    schedule=none,exponential,cosine,off warmup=5,off decay_rate=0.5 decay_steps=10 clip=1,off
    weight_decay=0.1,off max_seconds=5,off patience=5,off keep=last,best causal=1,off
    balance=none,annealing,grad_norm,ntk,off seed=0,4294967295 points=64,auto
    boundary_points=8,auto sampler=sobol,random,lhs,grid,adaptive,torch,auto resample=5,off,auto
    batch=16,off,auto engine=auto,native,torch device=auto,cpu,cuda,cuda:1 tf32=true workers=2
    workers=auto stack=4 stack=off stack=auto cache=false checkpoint_seconds=5 name=first
    outputs=elsewhere expect.seeds=3 pde.constants.k=1,2 ~pde.exact +pde.constants.d=2
    optimizer.stages.0.steps=5 hydra/launcher=basic hydra/sweeper=basic
"""
OPTIMIZER_OPTIONS = {
    "adam": {"beta1": 0.8, "beta2": 0.9, "eps": 1e-6},
    "adamw": {"beta1": 0.8, "beta2": 0.9, "eps": 1e-6},
    "sgd": {"momentum": 0.5},
    "soap": {"beta1": 0.8, "beta2": 0.9, "eps": 1e-6, "refresh": 5},
    "lbfgs": {"history": 5},
    "lm": {"damping": 1.0, "geodesic": False, "corrections": 2},
}
PROBLEM_KEYS = """constants domain region depends unknowns define equations conditions data ansatz
    exact loss_weights fields score reference scaling points boundary_points sampler resample
    batch"""
COLUMNS = """run pde net depth width activation optimizer seed status rel_l2 weights seconds loss
    residual engine device cached steps_taken stopped rel_l2.u unknown.a error.a nll accuracy"""
PYTHON = {"sweep": ["overrides"], "results": ["sweeps", "outputs"], "load": ["run", "outputs"]}


def requests(*words):
    return [request for request, _ in Command(words).grid()]


@pytest.mark.parametrize("command", FLAGS)
def test_commands_and_their_flags(command, capsys):
    try:
        code = cli.run([*command.split(), "--help"])
    except SystemExit as leaving:
        code = leaving.code
    text = capsys.readouterr().out
    assert code == 0
    assert [flag for flag in FLAGS[command].split() if flag not in text] == []


@pytest.mark.parametrize("group", GROUPS)
def test_groups(group):
    assert set(GROUPS[group].split()) <= set(sources.choices(group))


@pytest.mark.parametrize("word", SETTINGS.split())
def test_keys_and_their_values(word):
    assert len(requests("--multirun", word)) == 1 + word.count(",")


@pytest.mark.parametrize("name", OPTIMIZER_OPTIONS)
def test_options_of_optimisers(name):
    options = OPTIMIZER_OPTIONS[name]
    (request,) = requests(f"optimizer={name}", *(f"optimizer.{k}={v}" for k, v in options.items()))
    assert options.items() <= request.settings.stages[0].options.items()


def test_keys_of_problem_files():
    assert set(PROBLEM_KEYS.split()) <= set(schema.PROBLEM_KEYS)


def test_columns():
    store = Path(__file__).with_name("format1") / "store"
    frame = pinnsweep.results("inverse", "classifier", outputs=store)
    assert set(COLUMNS.split()) <= set(frame.columns)


def test_python_names():
    assert {*PYTHON, "InputError"} <= set(pinnsweep.__all__)
    assert issubclass(pinnsweep.InputError, ValueError)
    for name, parameters in PYTHON.items():
        found = list(inspect.signature(getattr(pinnsweep, name)).parameters)
        assert found[: len(parameters)] == parameters
