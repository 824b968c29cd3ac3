from truetwin.core.symbolic import Value, clip, maximum
from truetwin.twin.mechanism import Joint, Mechanism, near, parameter, relative

KNOTS = 9
PUSHES, DRAGS = ([f"{kind}_{k}" for k in range(KNOTS)] for kind in ("push", "drag"))
WEIGHTS = (*PUSHES, *DRAGS, "pull")
"""What is learned. The other parameters say where the data lay, and how much it may do."""

_MOST_DRAG = 0.6  # of the friction


class LearnedResidual(Mechanism):
    """A small learned torque and change of friction, along the positions that the logs covered.

    It cannot make a joint unstable, whatever its weights: they are clipped, so the torque is
    bounded and less steep than the servo's own, and friction stays positive.
    """

    name = "learned_residual"
    stage = 82
    searched = False
    learned = True
    low = near("lowest", "rad", -0.1, 0.1, 0.1)
    span = relative("rad", 1e-3, 10.0, 1.0)
    top_speed = relative("rad/s", 1e-3, 100.0, 1.0)
    reach = relative("rad", 1e-5, 0.1, 0.01)  # the most by which a term moves the joint

    def own_load(self, joint: Joint, torque: Value) -> Value:
        shares, reach = self._shares(joint), clip(self.reach, 0.0, self.span / (KNOTS + 1) / 4)
        push = self._blend(PUSHES, shares)
        # A real servo is often stiffer or softer close to its target than further out.
        error = clip((joint.target - joint.position) / (2 * reach + 1e-9), -1.0, 1.0)
        pull = clip(vars(self)["pull"], -0.8, 1.0) * error * sum(shares)
        return torque + joint.gain * reach * (push + pull)

    def friction(self, joint: Joint, bound: Value) -> Value:
        return bound * (1 + _MOST_DRAG * self._blend(DRAGS, self._shares(joint)))

    def _shares(self, joint: Joint) -> list[Value]:
        """Weigh the knots. All are zero outside the span, and from twice the top speed on."""
        place = (joint.position - joint.zero - self.low) / self.span * (KNOTS + 1) - 1
        fade = clip(2 - abs(joint.velocity) / self.top_speed, 0.0, 1.0)
        return [fade * maximum(1 - abs(place - k), 0.0) for k in range(KNOTS)]

    def _blend(self, names: list[str], shares: list[Value]) -> Value:
        return sum(clip(vars(self)[n], -1.0, 1.0) * s for n, s in zip(names, shares, strict=True))


for _name in WEIGHTS:
    setattr(LearnedResidual, _name, parameter("1", -1.0, 1.0, 1.0))
