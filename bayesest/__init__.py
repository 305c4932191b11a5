"""Maximum likelihood, MAP and Bayes estimates side by side.

The public names are listed in ``__init__.pyi``. Each is loaded on first use, so importing
the package does not import PyMC.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
