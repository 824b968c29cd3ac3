import numpy as np

from truetwin.core.symbolic import Value, maximum, minimum, sqrt
from truetwin.robots.links import Array
from truetwin.twin.mechanism import Arm, ArmMechanism, near, parameter


class Surface(ArmMechanism):
    """The tool meets a level plane, such as the table.

    The spring stands for all that gives between the encoders and the plane: play in the gears,
    and flex in the links. Friction is a sideways spring that slips.
    """

    name = "surface"
    finding = "the gripper makes contact with a surface at a height of {height}"
    advice = (
        "Ignore it if the task touches the table. Otherwise raise the motion, or check the arm's"
        " mounting."
    )
    stage = 95
    scene = True
    memory = ("drag_x", "drag_y")
    height = near("lowest_tool", "m", -0.005, 0.05, 0.01)
    stiffness = parameter("N/m", 30.0, 20000.0, 1000.0)
    friction = parameter("1", 0.0, 1.5, 0.3)
    drag_x: Value
    drag_y: Value

    def load(self, arm: Arm, torque: Array) -> Array:
        jacobian = arm.tool_jacobian[:3]
        push = self.stiffness * maximum(self.height - arm.tool_position_m[2], 0.0)
        moved_m = jacobian[:2] @ arm.velocity * arm.joints[0].step_s
        drag = np.array([self.drag_x, self.drag_y]) - moved_m * self.stiffness
        self.drag_x, self.drag_y = drag * minimum(
            self.friction * push / sqrt(drag @ drag + 1e-12), 1.0
        )
        return torque + np.array([self.drag_x, self.drag_y, push]) @ jacobian
