"""What an arm's owner can do, where several mechanisms call for the same."""

FRICTION = (
    "Free the joint if it is stiff by hand: cables, screws, dirt. Otherwise raise the servo's"
    " gain, or use truetwin compensate."
)
TIMING = (
    "Look for a queue or a filter between the program and the servo, and check that commands"
    " and readings share a clock."
)
SATURATION = (
    "Command slower motion, or raise the servo's limits of speed, acceleration and torque,"
    " and check its supply."
)
STOP = "Clear what blocks the joint, or recalibrate its range. Until then, keep commands inside it."
MASS = (
    "Ignore it if you mounted something, since the twin carries it. Otherwise check the"
    " model's masses."
)
CONTROLLER = "Ignore it: it is how the controller works."
