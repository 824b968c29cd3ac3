"""Residual world models: write what the engine lacks, fit it, rehearse plans, and act."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # see __init__.pyi
