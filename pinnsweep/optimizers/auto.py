"""The step of `optimizer=auto`. Its points, scales and windows are steered from `training`."""

from pinnsweep.optimizers.lm import LevenbergMarquardt


class Auto(LevenbergMarquardt):
    """Levenberg-Marquardt with enough damping for a Cholesky factor, so that no step needs a QR."""

    least_damping = 2e-15
    steered = True
