"""Find out whether a controller of the whole arm sits above the joints' servos."""

from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.firmware import firmware_of
from truetwin.twin.fitting.joint_fit import fit_servo
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.fitting.together import polish
from truetwin.twin.mechanisms import library

_CLEAR_GAIN = 0.1  # of the loss
_COMPENSATION = Site(library()["gravity_compensation"], None)


def plain_arm(bench: PreparedEpisodes, seed: int) -> Values:
    """Fit a servo to each joint, under the controller that the motion calls for."""
    problem = bench.whole_arm.sample(bench.sample_steps)

    weighed = bench.loaded if firmware_of(bench.robot) else bench.joints

    def servo(joint: Problem, _: Values) -> Values:
        index = joint.joints[0]
        may_sag = not (bench.robot.has_geometry or bench.robot.slides[index])
        return fit_servo(joint, bench.typical_inertia(index), seed, may_sag)

    def servos(*controller: str) -> Values:
        sites = [Site(library()[name], None) for name in controller]
        return bench.each_joint({site: problem.neutral(site) for site in sites}, servo)

    def gain(simpler: Values, richer: Values) -> float:
        judge = problem.with_noise_of(simpler)
        return 1 - judge.loss(richer) / max(judge.loss(simpler), 1e-12)

    values = servos()
    if not bench.robot.has_geometry:
        return values
    # Compensation changes nothing for a joint that gravity does not load.
    compensated = bench.each_joint(
        values | {_COMPENSATION: problem.neutral(_COMPENSATION)},
        lambda joint, own: servo(joint, own) if joint.joints[0] in weighed else own,
    )
    advantage = gain(values, compensated)
    # A very stiff servo does not sag either, so on a tie the more ordinary values win.
    ordinary = problem.prior_cost(compensated) < problem.prior_cost(values)
    if advantage < (-_CLEAR_GAIN if ordinary else _CLEAR_GAIN):
        return values
    # Only a torque-controlled arm compensates gravity, and only such an arm can have the rest.
    values = polish(problem, compensated)
    sprung = polish(problem, servos("gravity_compensation", "cartesian_impedance"))
    return sprung if gain(values, sprung) > _CLEAR_GAIN / 2 else values
