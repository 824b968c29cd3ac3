"""Fill a template, with Plotly inlined so that the page works offline."""

import base64
from functools import cache
from typing import Any

import cv2
import jinja2
import numpy as np

from truetwin.core.arrays import Floats, Pixels


def render(template: str, **content: Any) -> str:
    """Return the page. All content is escaped."""
    from plotly.offline import get_plotlyjs

    return _environment().get_template(template).render(plotly_js=get_plotlyjs(), **content)


def packed(values: Floats) -> str:
    """Encode numbers compactly; the pages' `unpack` reverses it."""
    return base64.b64encode(np.ascontiguousarray(values, "<f4").tobytes()).decode()


def jpeg(image: Pixels) -> str:
    """Encode an RGB picture for an `img`."""
    return base64.b64encode(cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()).decode()


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("truetwin", "commands"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
