"""The forecasting methods, in the order in which a short budget is spent on them."""

from truetwin.forecast.method import Method
from truetwin.forecast.methods.affine import Affine
from truetwin.forecast.methods.boosting import Boosting
from truetwin.forecast.methods.offset import Offset
from truetwin.forecast.methods.retrieval import Retrieval
from truetwin.forecast.methods.sequence import SequenceModel

_ALL: tuple[type[Method], ...] = (Offset, SequenceModel, Affine, Retrieval, Boosting)

METHODS = {method.name: method for method in _ALL}
