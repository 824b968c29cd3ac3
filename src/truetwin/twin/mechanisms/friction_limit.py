from truetwin.core.symbolic import Value, minimum
from truetwin.twin.mechanism import Joint, Mechanism, relative


class FrictionLimit(Mechanism):
    """Friction stops growing with the load, so that the gears never lock.

    Logs show a joint under the arm's own weight. A contact can load it ten times as much.
    """

    name = "friction_limit"
    stage = 84
    searched = False
    limit = relative("N m", 0.001, 100.0, 0.3)

    def friction(self, joint: Joint, bound: Value) -> Value:
        return minimum(bound, self.limit)
