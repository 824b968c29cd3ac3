"""Mend the inertias that a URDF may have and MuJoCo refuses, where motion does not need them."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

# Both are far too small to be felt, and large enough for MuJoCo.
_TOKEN_MASS_KG = 1e-6
_TOKEN_INERTIA_KG_M2 = 1e-9

_TENSOR = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")


def mend_inertias(robot: Element) -> bool:
    """Edit the links that are massless or never move, and tell whether any needed it."""
    links = {link.get("name", ""): link for link in robot.findall("link")}
    parents, jointed = {}, set()
    for joint in robot.findall("joint"):
        parent, child = joint.find("parent"), joint.find("child")
        if parent is not None and child is not None:
            parents[child.get("link", "")] = parent.get("link", "")
            if joint.get("type") != "fixed":
                jointed.add(child.get("link", ""))
    above = {name: _ancestors(name, parents) for name in links}
    moving = {name for name in links if jointed & {name, *above[name]}}
    carrying = {ancestor for name in jointed & links.keys() for ancestor in above[name]}
    try:
        inertias = {name: _inertia(link) for name, link in links.items()}
    except ValueError:  # MuJoCo's message names the line.
        return False
    # A file with no masses at all describes no dynamics, and token ones would hide that.
    is_weighed = any(inertias[name][0] > 0 for name in moving)

    edited = False
    for name, link in links.items():
        mass_kg, (least, middle, most) = inertias[name]
        is_stated = link.find("inertial") is not None
        is_possible = most == least == 0 or (least > 0 and least + middle >= most)
        needs_token = not is_possible and (name not in moving or (is_weighed and mass_kg == 0))
        if name in jointed and is_weighed and (mass_kg == 0 or most == least == 0):
            # A link amid the arm that states nothing is better weighed by its shapes.
            needs_token = is_stated or name not in carrying or link.find("collision") is None
        if needs_token:
            _set_token(link, mass_kg)
            edited = True
    return edited


def _ancestors(name: str, parents: dict[str, str]) -> set[str]:
    found: set[str] = set()
    while name in parents and parents[name] not in found:  # A faulty file may have a loop.
        name = parents[name]
        found.add(name)
    return found


def _inertia(link: Element) -> tuple[float, list[float]]:
    """Return a link's mass, and its principal moments in rising order."""
    mass, inertia = link.find("inertial/mass"), link.find("inertial/inertia")
    tensor = [0.0 if inertia is None else float(inertia.get(key, 0)) for key in _TENSOR]
    moments = np.linalg.eigvalsh(np.reshape(tensor, (3, 3)))
    return 0.0 if mass is None else float(mass.get("value", 0)), moments.tolist()


def _set_token(link: Element, mass_kg: float) -> None:
    inertial = link.find("inertial")
    inertial = SubElement(link, "inertial") if inertial is None else inertial
    inertial[:] = inertial.findall("origin")
    SubElement(inertial, "mass", value=repr(mass_kg or _TOKEN_MASS_KG))
    tensor = {key: repr(_TOKEN_INERTIA_KG_M2 * (key[1] == key[2])) for key in _TENSOR}
    SubElement(inertial, "inertia", tensor)
