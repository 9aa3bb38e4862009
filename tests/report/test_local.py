"""What tables and results.csv say of local networks."""

from pinnsweep.report.contents import Report
from pinnsweep.report.quantities import studies
from pinnsweep.store.stop_reasons import StopReason

LOCAL = {"net": "local", "depth": 1, "width": 63, "optimizer": None, "subdomains": "auto"}
UNSCORED = {"rel_l2": None, "residual": 1e-3, "subdomains": 16}


def test_budgets_are_configurations_of_their_own(maker):
    made = maker().add([1e-3], LOCAL | {"budget": 1000}).add([1e-6], LOCAL | {"budget": 9000})
    (comparison,) = Report([made.save("budget")]).comparisons
    assert [row.label for row in comparison.rows] == ["budget=9000", "budget=1000"]


def test_grids_of_as_many_subdomains_are_told_apart(maker):
    made = maker()
    for grid in ("8x2", "2x8"):
        made.add([1e-3], LOCAL | {"subdomains": grid}, subdomains=16, stopped=StopReason.FIXED_GRID)
    report = Report([made.save("subdomains")])
    assert [(r["grid"], r["subdomains"]) for r in report.listing()] == [("8x2", 16), ("2x8", 16)]
    assert not any(" early" in note for note in report.tables[0].notes)


def test_a_sweep_shows_the_estimate_and_fails_a_run_that_it_puts_far_off(maker):
    errors = [{"u": 1e-7, "v": 2e-5}, {"u": 3.0}, {}]
    made = maker().add([0] * 3, LOCAL, each=lambda k: {"refinement_errors": errors[k]}, **UNSCORED)
    report = Report([made.save()])
    rows = [(row.get("error_estimate"), row["failed"]) for row in report.listing()]
    assert rows == [(2e-5, False), (3.0, True), (None, True)]
    notes = " ".join(report.tables[0].notes)
    assert "2.0e-5 to 3.0e+0" in notes and "1 run of local networks ended too early" in notes


def test_a_refuted_run_is_not_told_to_refine(maker):
    made = maker()
    made.add([0], LOCAL, refuted=True, refinement_errors={"u": 1e-7}, **UNSCORED)
    warnings = " ".join(Report([made.save()]).tables[0].warnings)
    assert "may be wrongly posed" in warnings and "subdomains" not in warnings


def test_a_refuted_run_gives_no_estimate_and_no_value_against_a_constant(maker):
    made = maker()
    for load, refuted in ((1, False), (4, True)):
        figures = {"refinement_errors": {"u": 1e-7}, "quantities": {"peak": 0.5}} | UNSCORED
        keys = LOCAL | {"pde.constants.load": load}
        made.add([0], keys, problem=f"p{load}", refuted=refuted, **figures)
    report = Report([made.save("pde.constants.load")])
    assert [row.get("error_estimate") for row in report.listing()] == [1e-7, None]
    (study,) = studies(report.comparisons)
    assert study.table().columns[-1].cells == ["0.50000", "failed"]
