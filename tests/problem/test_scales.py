"""Automatic scales: they follow a change of units or of zero, and are near the solution's."""

import numpy as np
import pytest

from pinnsweep.training.steering.coarse import coarse_extents

# Each is typed for a unit of length m, and for temperatures whose scale starts at -zero Celsius.
THERMAL = {
    "contact": """
        domain: {x: [0, 0.014*m]}
        fields: [Ts, Tc]
        equations: {steel: Ts_xx = 0 if x < 0.012*m, copper: Tc_xx = 0 if x > 0.012*m}
        conditions:
          water: 16*m*Ts_x = 5000*(Ts - zero - 27) at x = 0
          chip: 390*m*Tc_x = 1e5 at x = 0.014*m
          contact: Ts = Tc at x = 0.012*m
          flux: 16*Ts_x = 390*Tc_x at x = 0.012*m
    """,
    "three_in_a_row": """
        domain: {x: [0, 3*m]}
        fields: [A, B, C]
        equations: {a: A_xx = 0 if x < m, b: B_xx = 0 if m < x < 2*m, c: C_xx = 0 if x > 2*m}
        conditions:
          cold: A = zero + 15 at x = 0
          gap: m*A_x = 4*(B - A) at x = m
          first: A_x = 2*B_x at x = m
          contact: B = C at x = 2*m
          second: 2*B_x = C_x at x = 2*m
          heated: m*C_x = 40 at x = 3*m
    """,
    "exchanger": """
        domain: {x: [0, 2*m]}
        fields: [fluid, wall]
        equations: {flow: m*fluid_x = wall - fluid, metal: m^2*wall_xx = 9*(wall - fluid) - 30}
        conditions: {inlet: fluid = zero + 20 at x = 0, ends: wall_n = 0 on boundary}
    """,
    "fin_with_fluxes": """
        domain: {x: [0, m], y: [0, m/5]}
        equations: {fin: m^2*(u_xx + u_yy) = 9*(u - zero - 20)}
        conditions: {base: m*u_n = 50 at x = 0, rest: u_n = 0 on boundary if x > 0}
    """,
    "quench": """
        domain: {x: [0, m/10], t: [0, 60]}
        equations: {heat: u_t = 1e-5*m^2*u_xx}
        conditions: {start: u = zero + 800 at t = 0, bath: m*u_n = 70*(zero + 30 - u) on boundary}
    """,
}


@pytest.mark.parametrize("name", THERMAL)
def test_a_problem_trains_alike_in_any_unit_and_from_any_zero(load, term_values, waves, name):
    def values(m, zero):
        problem = load(f"{THERMAL[name]}    constants: {{m: {m}, zero: {zero}}}")
        return term_values(problem, problem.draw(problem.sampling(30, 30), seed=0), waves)

    rng, plain = np.random.default_rng(0), values(1, 0)
    for m, zero in [(1000, 273.15), (10 ** rng.uniform(-6, 6), rng.uniform(-5e3, 5e3))]:
        changed = values(m, zero)
        for term, expected in plain.items():
            np.testing.assert_allclose(changed[term], expected, rtol=1e-8, atol=1e-9)


def test_a_pressure_at_an_outflow_does_not_inflate_the_speed(load):
    problem = load("""
        domain: {x: [0, 2.2], y: [0, 0.4]}
        fields: [u, v, p]
        equations:
          along: u*u_x + v*u_y + p_x = 1e-3*(u_xx + u_yy)
          across: u*v_x + v*v_y + p_y = 1e-3*(v_xx + v_yy)
          mass: u_x + v_y = 0
        conditions:
          inflow: u = 7.5*y*(0.4 - y) at x = 0
          walls_u: u = 0 on boundary if 0 < x < 2.2
          walls_v: v = 0 on boundary
          outflow: 1e-3*u_x = p - 101325 at x = 2.2
    """)
    assert problem.scales.sizes["u"] == pytest.approx(0.15, rel=0.1)
    assert problem.scales.offsets["p"] == pytest.approx(101325)
    assert 0.01 < problem.scales.sizes["p"] < 0.3


@pytest.mark.parametrize("level", [0, 2])
def test_rounding_noise_in_a_condition_is_no_size(load, level):
    problem = load(f"""
        domain: {{x: [-1, 1]}}
        fields: [u, a]
        equations: {{heat: 'diff(a*u_x, x) = 3*sin(pi*x)', shape: u_x = 1}}
        conditions: {{rim: a = {level} + sin(pi*x) on boundary, ends: u = x on boundary}}
    """)
    assert 0.2 < problem.scales.sizes["a"] < 5


MELT = """
    domain: {z: [0, 1], t: [0, 1]}
    fields: [u, s]
    depends: {s: [t]}
    equations: {heat: %s}
    conditions:
      wall: u = 1 at z = 0
      front: u = 0 at z = 1
      stefan: %s at z = 1
      start: u = 1 - z at t = 0
      length: s = 0.1 at t = 0
"""


def test_a_mapped_length_stays_positive_and_cannot_switch_its_equations_off(
    load, term_values, waves
):
    def terms(heat, stefan):
        problem = load(MELT % (heat, stefan))
        assert list(problem.model.ansatz) == ["s"]
        found = term_values(problem, problem.draw(problem.sampling(30, 30), seed=0), waves)
        return np.concatenate([found["heat"], found["stefan"]])

    multiplied = terms("s^2*u_t - z*s*s_t*u_z = u_zz", "s*s_t = -u_z")
    assert multiplied == pytest.approx(terms("u_t - z*s_t/s*u_z = u_zz/s^2", "s_t = -u_z/s"))


def test_a_field_of_time_that_may_cross_zero_is_left_alone(load):
    assert not load(MELT % ("u_t - s*u_z = u_zz", "s_t = -u_z - s")).model.ansatz


BEAM = """
    domain: {x: [0, 20], y: [-0.5, 0.5]}
    fields: [u, v]
    equations: {along: u_xx + (u_yy + v_xy)/2 = 0, across: v_yy + (u_xy + v_xx)/2 = 0}
    conditions:
      held_u: u = 0 at x = 0
      held_v: v = 0 at x = 0
      end: u_x = 0 at x = 20
      load: u_y + v_x = 3 - 12*y^2 at x = 20
      faces: v_y = 0 on boundary if 0 < x < 20
      shear: u_y + v_x = 0 on boundary if 0 < x < 20
"""


def test_a_coarse_solve_finds_the_lever_that_the_automatic_scales_miss(load):
    problem, tip = load(BEAM), 20**3 / 3 * 12  # by beam theory, for a load and a modulus of 1
    middle, half = coarse_extents(problem)["v"]
    assert problem.scales.sizes["v"] < tip / 100
    assert (middle, half) == pytest.approx((tip / 2, tip / 2), rel=0.2)
    assert not coarse_extents(load(f"{BEAM}    scaling: {{v: 3}}"))
