import numpy as np
import pytest

from truetwin.core import symbolic as ops
from truetwin.errors import TwinError
from truetwin.robots.rigid_body import invert
from truetwin.twin.engines.kernel.compiler import compile_program
from truetwin.twin.engines.kernel.program import Program


def formula(a, b):
    rough = ops.where(a <= b, -a * -b, 2 - (-a)) + ops.clip(a, -0.3, b * b) - ops.floor(3 * a)
    return (
        rough + ops.sqrt(abs(b)) / (1 + a**2) + ops.shrink(-b, 0.2) * (a >= 0.1) + 0 * b - (a - a)
    )


POINTS = np.random.default_rng(0).uniform(-2, 2, (16, 2))


def test_a_traced_formula_equals_the_same_formula_on_floats():
    traced = formula(*ops.Graph().inputs("x", 2))
    expected = [formula(a, b) for a, b in POINTS.tolist()]
    np.testing.assert_allclose(ops.evaluate([traced], {"x": POINTS})[:, 0], expected, rtol=1e-14)


def run(program, parameters, streams, frame_step, blend):
    lanes = parameters.shape[1]
    out = np.empty((len(frame_step), 1, lanes))
    rollout = compile_program(program, lanes, np.float64, "a test")
    rollout(parameters[None].copy(), np.zeros(1), streams, 0, np.array(frame_step), blend, out)
    return out[:, 0]


def test_a_compiled_formula_equals_the_same_formula_on_floats():
    program = Program()
    program.outputs.append(formula(*program.graph.inputs("parameter", 2)))
    program.first_outputs.append(0.0)
    out = run(program, POINTS.T, np.zeros((2, 1)), [1], np.zeros(1))
    np.testing.assert_allclose(out[0], [formula(a, b) for a, b in POINTS.tolist()], rtol=1e-13)


def test_each_lane_reads_its_own_fractional_delay():
    program = Program()
    program.outputs.append(program.delayed(0, program.graph.node("parameter", 0)))
    program.first_outputs.append(0.0)
    delays, stream = np.array([[0, 0.25, 3.5, 1e12]]), np.random.default_rng(1).normal(size=(12, 1))
    out = run(program, delays, stream, range(1, 12), np.zeros(11))
    expected = np.interp(np.arange(11)[:, None] - delays, np.arange(12), stream[:, 0])
    np.testing.assert_allclose(out, expected, atol=1e-12)


@pytest.mark.parametrize(("terms", "tolerance"), [(6, 2e-6), (11, 1e-14)])
def test_sine_and_cosine_hold_over_many_turns(terms, tolerance):
    angles = np.linspace(-15, 15, 1001)
    computed = np.array([ops.sin_cos(float(angle), terms) for angle in angles])
    np.testing.assert_allclose(computed.T, [np.sin(angles), np.cos(angles)], atol=tolerance)


def test_invert_agrees_with_numpy():
    root = np.random.default_rng(2).normal(size=(5, 5))
    matrix = root @ root.T + np.eye(5)
    np.testing.assert_allclose(invert(matrix).astype(float), np.linalg.inv(matrix), atol=1e-12)


def test_branching_on_a_symbol_says_what_to_use_instead():
    with pytest.raises(TwinError, match="Use where"):
        max(ops.Graph().node("x", 0), 0.0)
