"""From a command line and the user's files to typed settings."""

import re
from pathlib import Path

import pytest
from hydra.types import RunMode
from omegaconf import OmegaConf

from pinnsweep import cli
from pinnsweep.backends.traits import BACKENDS
from pinnsweep.nets.names import ACTIVATIONS
from pinnsweep.optimizers.names import OPTIMIZERS, check
from pinnsweep.problem.sampling import SAMPLERS
from pinnsweep.runner.command import Command
from pinnsweep.settings import overrides, sources
from pinnsweep.settings.compose import Composer, chosen_groups
from pinnsweep.settings.hydra_api import Configs
from pinnsweep.settings.schema import DEFAULTS, KEYS, NetSettings, Options
from pinnsweep.support.errors import InputError

PROBLEM = """\
# Température
constants:
  k: 2
domain:
  x: [0, 1e-3]
equations:
  main: u_xx = k
"""
EXPERIMENT = """\
# @package _global_
# Température
steps: 7
hydra:
  sweeper:
    params:
      seed: 4,5
"""


def test_the_defaults_are_the_benchmarks(compose):
    (run,) = compose()
    assert (run.pde, run.net.name, run.net.depth, run.net.width) == ("poisson", "mlp", 3, 32)
    assert (run.stages[0].steps, run.stages[0].lr, run.dtype) == (5000, 1e-3, "float32")
    assert run.net == NetSettings()


def test_the_manual_explains_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    assert [key for key in DEFAULTS if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("key", "table"),
    [("activation", ACTIVATIONS), ("sampler", SAMPLERS), ("engine", ["auto", *BACKENDS])],
)
def test_every_declared_name_is_implemented(key, table):
    assert KEYS[key].values.names == tuple(table)


@pytest.mark.parametrize("value", [-1, 2])
def test_a_range_is_told_in_one_way(compose, value):
    with pytest.raises(InputError, match="Give a number above 0 and at most 1"):
        compose(f"decay_rate={value}")


@pytest.mark.parametrize(
    "words",
    [
        ["-m", "seed=0", "width=1,2"],
        ["seed=0", "-m", "width=1,2"],
        ["width=1,2"],
        ["width=range(1,3)"],
        ["width=9", "++width=1,2"],
    ],
)
def test_a_list_is_swept_wherever_the_flag_stands(compose, words):
    assert [run.net.width for run in compose(*words)] == [1, 2]


def test_the_last_key_changes_fastest(compose):
    runs = compose("net=mlp,modified", "seed=0,1")
    assert [(run.net.name, run.seed) for run in runs] == [
        ("mlp", 0),
        ("mlp", 1),
        ("modified", 0),
        ("modified", 1),
    ]


def test_values_as_people_type_them(compose):
    (run,) = compose("steps=1e4", "lr=1", "factorize=yes", "clip=off", "shape=2×8", "pde=heat.yaml")
    assert repr((run.stages[0].steps, run.stages[0].lr)) == "(10000, 1.0)"
    assert (run.net.factorize, run.stages[0].clip, run.net.width, run.pde) == (True, 0, 8, "heat")
    options = Command(["name=007", "outputs=my runs/é=1,2"]).options
    assert (options.name, options.outputs) == ("007", "my runs/é=1,2")


def test_shapes(compose):
    nets = [run.net for run in compose("shape=2x45,modified:3x26,40-40-20,8-8")]
    assert [(net.name, net.depth, net.width, net.widths) for net in nets] == [
        ("mlp", 2, 45, None),
        ("modified", 3, 26, None),
        ("mlp", 3, 40, (40, 40, 20)),
        ("mlp", 2, 8, None),
    ]


def test_each_optimiser_brings_its_defaults(compose):
    adam, lm = compose("optimizer=adam,lm")
    assert (adam.dtype, lm.dtype) == ("float32", "float64")
    assert lm.stages[0].steps != adam.stages[0].steps
    assert compose("optimizer=lm", "dtype=float32")[0].dtype == "float32"


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_stage_that_only_names_its_optimiser_is_the_shipped_one(compose, write, name):
    write("conf/optimizer/mine.yaml", f"stages: [{{optimizer: {name}}}]")
    mine, shipped = compose(f"optimizer=mine,{name}")
    assert [*map(check, mine.stages), mine.dtype] == [*map(check, shipped.stages), shipped.dtype]


def test_overrides_reach_the_right_stage(compose):
    words = ["steps=9", "lr=0.5", "optimizer.history=3", "optimizer.stages.0.steps=4"]
    first, last = compose("optimizer=adam_lbfgs", *words)[0].stages
    assert (first.steps, first.lr, last.steps, last.options["history"]) == (4, 0.5, 9, 3)


def test_a_networks_option_goes_only_to_those_that_have_it(compose):
    runs = compose("net=mlp,modified", "net.form=code")
    assert [run.net.options for run in runs] == [{}, {"form": "code"}]


def test_the_command_line_replaces_an_experiments_values(compose):
    assert len(compose("experiment=depth_width")) == 18
    runs = compose("+experiment=depth_width", "seed=range(60)", "steps=50")
    assert len(runs) == 360
    assert {run.stages[0].steps for run in runs} == {50}
    assert len(compose("experiment=depth_width", "shape=null", "width=8")) == 3


@pytest.mark.parametrize("name", sorted(set(sources.choices("experiment")) - {"search"}))
def test_every_shipped_experiment_composes(compose, name):
    assert compose(f"experiment={name}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("widht=3", "Unknown setting 'widht'. Did you mean 'width'?"),
        ("+widht=3", "Did you mean 'width'?"),
        ("net=mpl", "Unknown net 'mpl'. Did you mean 'mlp'?"),
        ("shape=modifed:3x4", "Did you mean 'modified'?"),
        ("pde=unwritten", "Your own files go in ./conf/pde/."),
        ("experiment=depth_widht", "Did you mean 'depth_width'?"),
        ("activation=tan", "Did you mean 'tanh'?"),
        ("engine=numba", "Choose from: auto, fused, native, torch."),
        ("width=0", "width=0 is not valid. Give a whole number from 1 to 65,536."),
        ("width=8,2.5", "width=2.5 is not valid"),
        ("width=true", "width=True is not valid"),
        ("width=1000000", "from 1 to 65,536"),
        ("lr=abc", "lr=abc is not valid. Give a number above 0"),
        ("lr=nan", "lr=nan is not valid"),
        ("seed=-1", "seed=-1 is not valid"),
        ("seed=[0,1]", "seed=[0, 1] is not valid"),
        ("seed=range(1000000000)", "the limit is 100,000 runs"),
        ("seed=shuffle(range(1000000000))", "the limit is 100,000 runs"),
        ("seed=range(1000) width=range(1,1000)", "This sweep has 999,000 runs"),
        ("seed=range(0)", "gives no values"),
        ("seed=0, 1", "with no spaces"),
        ("seed=0,", "Separate values by commas"),
        ("width=", "width= has no value"),
        ("lr=interval(0,1)", "an interval needs a search"),
        ("shape=3x", "Give DEPTHxWIDTH"),
        ("shape=3x32 width=32", "shape and width contradict each other"),
        ("budget=2000 width=8", "budget and width contradict each other"),
        ("experiment=depth_width depth=2", "shape and depth contradict each other"),
        ("net=mlp shape=modified:3x4", "net=mlp contradicts shape=modified:3x4"),
        ("-m experiment=depth_width,search", "experiment takes one value for the whole sweep"),
        ("workers=1,2", "workers takes one value for the whole sweep"),
        ("name=../up", "no '/'"),
        ("device=gpu", "Choose from: auto, cpu, cuda, cuda:N."),
        ("pde.constants.kk=1", "pde.constants has no 'kk'. Did you mean 'k'?"),
        ("optimizer.momentm=0.5", "Did you mean 'momentum'?"),
        ("pde.constants={kk:1}", "neither has nor uses a constant 'kk'. Did you mean 'k'?"),
        ("steps=10,000", "Type one number without commas"),
        ("dropout=0,05", "Type one number without commas"),
        ("learning_rate=0.1", "Did you mean 'lr'?"),
        ("hydra.sweep.dir=here", "Use outputs=FOLDER and name=NAME."),
        ("hydra.launcher=joblib", "Choose one with hydra/launcher=NAME."),
        ("width.x=3", "width has no parts"),
        ("via.partition=gpu", "Add via=slurm."),
        ("steps=${stps}", "Interpolation key 'stps' not found"),
        ("--width 3", "Settings are typed as KEY=VALUE"),
        ("reprot", "Did you mean 'report'?"),
        ("width=3 describe", "'describe' must come first"),
        ("report --fromat md", "See pinnsweep report --help."),
        ("report", "There is no sweep in outputs."),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_the_fix(sharing_workers, capsys, line, message):
    with sharing_workers() as folder:
        before = {*folder.glob("outputs/sweeps/*")}  # other tests work there too
        assert cli.run(line.split()) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert not out
    assert len(err.splitlines()) <= 2
    assert {*folder.glob("outputs/sweeps/*")} == before


SAVED_AS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t").encode(),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0\u00a0").encode(),
    "some tabs": lambda text: text.replace("  k", "\tk").encode(),
    "a fence": lambda text: f"```yaml\n{text}```\n".encode(),
    "quotes": lambda text: text.replace("7", "'7'").encode(),
    "no header": lambda text: text.replace("# @package _global_\n", "").encode(),
    "a list": lambda text: text.replace("4,5", "[4, 5]").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(compose, write, save):
    write("conf/pde/mine.yml", save(PROBLEM))
    write("conf/experiment/trial.yaml", save(EXPERIMENT + "pde: mine\n"))
    runs = compose("experiment=trial")
    assert [(run.seed, run.stages[0].steps) for run in runs] == [(4, 7), (5, 7)]
    assert runs[0].problem == {
        "constants": {"k": 2},
        "domain": {"x": [0, 0.001]},
        "equations": {"main": "u_xx = k"},
    }


@pytest.mark.parametrize(
    ("group", "content", "message"),
    [
        ("experiment", "stpes: 5", "Unknown setting 'stpes'. Did you mean 'steps'?"),
        ("experiment", EXPERIMENT.replace("seed", "sead"), "Did you mean 'seed'?"),
        ("experiment", EXPERIMENT.replace("params", "parms"), "has no key 'parms'"),
        ("experiment", EXPERIMENT.replace("sweeper", "sweper"), "Did you mean 'sweeper'?"),
        ("experiment", "seed: [0, 1]", "move it under hydra: sweeper: params:"),
        ("experiment", "pde: {constants: {kk: 3}}", "constant 'kk'. Did you mean 'k'?"),
        ("experiment", "pde: {constnts: {k: 3}}", "Did you mean 'constants'?"),
        ("experiment", "pde.constants.k: 3", "as pde: constants: k: VALUE"),
        ("experiment", "hydra: 3", "hydra must hold further keys"),
        ("experiment", "hydra: {sweeper: optuna}", "hydra/sweeper=NAME"),
        ("experiment", "hydra: {run: {dir: here}}", "Use outputs=FOLDER"),
        ("experiment", "defaults: 3\npde: heat", "Give 'defaults:' a list"),
        ("experiment", "outputs: [a]", "Give a folder"),
        ("experiment", "net: mpl", "Did you mean 'mlp'?"),
        ("experiment", "width: 0", "width=0 is not valid"),
        ("optimizer", "stages: [{optimizer: adam, stpes: 5}]", "Did you mean 'steps'?"),
        ("optimizer", "dtpe: float32\nstages: [{optimizer: adam}]", "Did you mean 'dtype'?"),
        ("optimizer", "steps: 5", "Give 'stages:' a list"),
        ("net", "target: my.Net", "names no class"),
        ("pde", "", "no pde is defined here"),
        ("pde", "- x", "expected lines of 'key: value'"),
        ("pde", PROBLEM + "  main: u = 1\n", "line 8: not valid YAML ('main' is given twice)"),
        ("pde", "a:\n  b:\n\tc: 1", "line 3: tabs and spaces"),
        ("experiment", "# nothing", "The experiment is empty"),
        ("pde", PROBLEM.replace("1e-3]", "1"), "not valid YAML"),
        ("pde", PROBLEM + "reference: ${oops", "Check each ${...}"),
        ("pde", b"\x89PNG\0\0\x1a", "not text"),
    ],
)
def test_a_mistake_in_a_file_names_the_file(compose, write, group, content, message):
    write(f"conf/{group}/mine.yaml", content)
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        compose(f"{group}=mine")
    assert f"{group}/mine" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_yaml_words_stay_words(compose, write):
    write("conf/pde/gas.yaml", "fields: [NO]\nconstants: {off: 010}\nconditions: {1: a, on: b}")
    assert compose("pde=gas")[0].problem == {
        "fields": ["NO"],
        "constants": {"off": 10},
        "conditions": {"1": "a", "on": "b"},
    }


def test_the_users_groups_come_first_and_other_files_are_ignored(compose, write):
    write("conf/pde/poisson.yaml", PROBLEM)
    write("conf/config.yaml", "another: project")
    (run,) = compose()
    assert run.problem["equations"] == {"main": "u_xx = k"}
    assert run.problem_file == "conf/pde/poisson.yaml"


def test_a_networks_file_brings_defaults_and_interpolates(compose, write):
    write("conf/net/mine.yaml", "_target_: m.Net\nactivation: sin\nsize: ${width}\nkey: ${seed}")
    first, second = compose("shape=mine:2x9", "seed=3,4")
    assert (first.net.activation, first.net.options) == ("sin", {"size": 9, "key": 3})
    assert second.net.options["key"] == 4
    assert compose("net=mine", "activation=tanh")[0].net.activation == "tanh"


def test_a_problem_is_changed_from_the_command_line(compose, write):
    write("conf/pde/mine.yaml", PROBLEM.replace("k", "ν") + "exact: {u: x}\ndata: {d: d.csv}")
    words = ["pde.constants.ν=0.01/pi", "pde.equations.main=u_xx = max(x, ν)^2", "~pde.exact"]
    (run,) = compose("pde=mine", "pde.loss_weights.main=10", "pde.data.d.holdout=0.1", *words)
    assert run.problem == {
        "constants": {"ν": "0.01/pi"},
        "domain": {"x": [0, 0.001]},
        "equations": {"main": "u_xx = max(x, ν)^2"},
        "data": {"d": {"file": "d.csv", "holdout": 0.1}},
        "loss_weights": {"main": 10},
    }


def test_a_constant_cannot_be_swept_against_a_fixed_table(compose, write):
    write("conf/pde/fixed.yaml", PROBLEM + "reference: table.csv")
    write("conf/pde/follows.yaml", PROBLEM + "reference: table_${pde.constants.k}.csv")
    for words in (
        ["pde.constants.k=2,3"],
        ["pde.constants.k=3"],
        ["pde.constants.k=2,3", "pde.reference=b.csv"],
    ):
        with pytest.raises(InputError, match="would score the wrong solution"):
            compose("pde=fixed", *words)
    assert compose("pde=fixed", "pde.constants.k=3", "pde.reference=b.csv")
    assert compose("pde=fixed", "pde.constants.k=2,3", "~pde.reference")
    write("conf/experiment/other.yaml", "pde: {constants: {k: 3}}")
    for word in ("experiment=other", "pde.constants={k:3}"):
        with pytest.raises(InputError, match="would score the wrong solution"):
            compose("pde=fixed", word)
    assert compose("pde=fixed", "experiment=other", "~pde.reference")
    runs = compose("pde=follows", "pde.constants.k=2,3")
    assert [run.problem["reference"] for run in runs] == ["table_2.csv", "table_3.csv"]


def test_a_clusters_options_come_from_a_file_and_the_command_line(write):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    write("conf/via/ours.yaml", "defaults: [slurm, _self_]\npartition: short")
    via = Command(["via=ours", "via.tasks=1e1"]).via
    assert (via["partition"], via["tasks"], via["max_num_timeout"]) == ("short", 10, 20)
    with pytest.raises(InputError, match="Did you mean 'partition'"):
        Command(["via=slurm", "via.partiton=a"])
    with pytest.raises(InputError, match="cpus_per_task=all is not valid"):
        Command(["via=slurm", "via.cpus_per_task=all"])


def test_an_experiment_may_add_a_constant_that_it_uses(compose, write):
    write("conf/pde/mine.yaml", PROBLEM)
    write("conf/experiment/more.yaml", "pde: {constants: {c: 3}, equations: {main: u_xx = k*c}}")
    (run,) = compose("pde=mine", "experiment=more")
    assert run.problem["constants"] == {"k": 2, "c": 3}


def test_null_clears_an_experiments_choices(compose, write):
    write("conf/experiment/far.yaml", "net: modified\noutputs: far\nname: far\nhydra:\n  sweeper:")
    assert compose("experiment=far", "net=null")[0].net.name == "mlp"
    assert Command(["experiment=far", "outputs=null", "name=null"]).options == Options()


def test_a_file_for_one_group_leaks_into_no_other_job(compose, write):
    write("conf/net/siren.yaml", "# @package _global_\nactivation: sin\nnet: {_target_: m.Net}")
    assert [run.net.activation for run in compose("net=siren,mlp")] == ["sin", "tanh"]


def test_a_chosen_optimiser_replaces_an_experiments_stages(compose, write):
    write("conf/experiment/mine.yaml", "optimizer: {stages: [{optimizer: lm, steps: 3}]}")
    assert compose("experiment=mine")[0].stages[0].optimizer == "lm"
    assert compose("experiment=mine", "optimizer=sgd")[0].stages[0].optimizer == "sgd"


def test_version_and_help_are_ours(write, capsys):
    write("conf/pde/mine.yaml", PROBLEM)
    assert cli.run(["--version"]) == 0
    assert re.fullmatch(r"pinnsweep \d+\.\d+\.\d+\n", capsys.readouterr().out)
    assert cli.run(["--help"]) == 0
    text = capsys.readouterr().out
    assert "mine" in text.split()
    assert all(f"{key}=" in text for key in DEFAULTS)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "pde=heat net=modified net.form=code optimizer=adam_lbfgs optimizer.stages.0.steps=7",
        "experiment=allen_cahn_precise width=9 pde.constants.rho=2 ~pde.reference",
        "experiment=wang_helmholtz +pde.constants.a=1 pde.scaling={u:2} lr=0.1",
        "net=own experiment=nested",
    ],
)
def test_our_composition_is_hydras_own(write, line):
    write("conf/net/own.yaml", "defaults: [modified, _self_]\nsize: ${width}")
    write("conf/experiment/nested.yaml", "defaults: [burgers_precise, _self_]\nwidth: 5")
    arguments = [overrides.split(word) for word in line.split()]
    shared = [one for one in arguments if one.key == "experiment"]
    configs = Configs(chosen_groups(shared), [])
    ours = Composer(configs, ()).compose([one for one in arguments if one not in shared]).tree
    config = configs.loader.load_configuration("config", line.split(), RunMode.MULTIRUN)
    theirs = OmegaConf.to_container(OmegaConf.masked_copy(config, list(ours)), resolve=True)
    assert ours == theirs
    assert {"pde", "net", "optimizer", "width", "lr"} <= ours.keys()
