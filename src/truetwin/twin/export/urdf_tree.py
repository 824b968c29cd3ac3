"""A robot's compiled model as URDF links and joints, in the same joint coordinates."""

from collections.abc import Collection
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.robots.robot import Robot
from truetwin.twin.export.markup import visible
from truetwin.twin.export.urdf_shapes import Shapes, add_inertial, add_origin, numbers, rotation_of
from truetwin.vision.camera import Camera, body_names

# Simulators refuse a massless link between two joints.
_SPACER_KG, _SPACER_INERTIA = 1e-6, 1e-10 * np.eye(3)


class UrdfTree:
    """The bodies of a robot's arms under a link `world`. Other bodies of its scene are left out.

    A URDF joint sits at its link's origin, so a link's frame is its body's, moved to the anchor
    of the body's last joint.
    """

    def __init__(self, robot: Robot, moving: Collection[int], asset_folder: str) -> None:
        self.root = Element("robot", name=visible(robot.name) or "robot")
        self.joints: dict[int, Element] = {}  # by MuJoCo's id; they have no limits yet
        self._model = model = robot.model
        self._shapes = Shapes(model, asset_folder)
        self.assets = self._shapes.assets
        # Gazebo wants links and joints to have different names, and the joints' are the user's.
        self._taken = {"world", *(visible(model.joint(joint).name) for joint in moving)}
        self._links = {0: (SubElement(self.root, "link", name="world"), np.zeros(3))}

        arms = model.body_rootid[model.jnt_bodyid[robot.joint_ids]]
        for body in np.flatnonzero(np.isin(model.body_rootid, arms)).tolist():
            self._add_body(body, [j for j in sorted(moving) if model.jnt_bodyid[j] == body])
        for geom, body in enumerate(model.geom_bodyid.tolist()):
            if body in self._links:
                link, origin_m = self._links[body]
                self._shapes.add(link, geom, origin_m)
        for site in map(model.site, robot.tool_sites):
            parent, origin_m = self._links[int(site.bodyid[0])]
            self._fix(parent, self._link(site.name), site.pos - origin_m, rotation_of(site.quat))

    def add_camera(self, camera: Camera) -> None:
        """Add its optical frame as ROS has them: x to the right, y down, and z ahead."""
        parent, origin_m = self._links[body_names(self._model).index(str(camera.parent))]
        link, rotation = self._link(f"{camera.name}_optical_frame"), camera.rotation.as_matrix()
        self._fix(parent, link, np.array(camera.position_m) - origin_m, rotation * [1, -1, -1])

    def _add_body(self, body: int, joints: list[int]) -> None:
        model = self._model
        name = model.body(body).name or f"body{body}"
        parent, parent_origin_m = self._links[model.body_parentid[body]]
        position_m = model.body_pos[body] - parent_origin_m
        rotation = rotation_of(model.body_quat[body])
        link, origin_m = self._link(name), np.zeros(3)
        if not joints:
            self._fix(parent, link, position_m, rotation)
        for joint in joints:
            child = link if joint == joints[-1] else self._spacer(name)
            position_m = position_m + rotation @ (model.jnt_pos[joint] - origin_m)
            self._add_joint(joint, parent, child, position_m, rotation)
            parent, origin_m = child, model.jnt_pos[joint]
            position_m, rotation = np.zeros(3), np.eye(3)
        self._links[body] = link, origin_m

        # With shapes and no inertial, a reader would work out a mass of its own.
        if model.body_mass[body] > 0 or model.body_geomnum[body]:
            axes = rotation_of(model.body_iquat[body])
            inertia = axes @ np.diag(model.body_inertia[body]) @ axes.T
            add_inertial(link, model.body_mass[body], model.body_ipos[body] - origin_m, inertia)

    def _add_joint(
        self, joint: int, parent: Element, child: Element, position_m: Floats, rotation: Floats
    ) -> None:
        model = self._model
        # The model is drawn with the joint at its `ref`, and a URDF with the joint at zero.
        back = -model.jnt_axis[joint] * model.qpos0[model.jnt_qposadr[joint]]
        if slides := model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
            position_m = position_m + rotation @ back
        else:
            rotation = rotation @ Rotation.from_rotvec(back).as_matrix()
        name = visible(model.joint(joint).name) or self._unique(f"joint{joint}", "_joint")
        element = self._join(name, "prismatic" if slides else "revolute", parent, child)
        add_origin(element, position_m, rotation)
        SubElement(element, "axis", xyz=numbers(model.jnt_axis[joint]))
        self.joints[joint] = element

    def _fix(self, parent: Element, child: Element, position_m: Floats, rotation: Floats) -> None:
        name = self._unique(f"{child.attrib['name']}_fixed", "_joint")
        add_origin(self._join(name, "fixed", parent, child), position_m, rotation)

    def _join(self, name: str, kind: str, parent: Element, child: Element) -> Element:
        joint = SubElement(self.root, "joint", name=name, type=kind)
        SubElement(joint, "parent", link=parent.attrib["name"])
        SubElement(joint, "child", link=child.attrib["name"])
        return joint

    def _spacer(self, name: str) -> Element:
        link = self._link(f"{name}_spacer")
        add_inertial(link, _SPACER_KG, np.zeros(3), _SPACER_INERTIA)
        return link

    def _link(self, name: str) -> Element:
        return SubElement(self.root, "link", name=self._unique(visible(name), "_link"))

    def _unique(self, name: str, suffix: str) -> str:
        while name in self._taken:
            name += suffix
        self._taken.add(name)
        return name
