"""Serverless automation for the DataHub metadata catalog.

The names in `__all__` are the whole public Python surface: what a plugin is written against. Every
subpackage is private and may change in any release.
"""

from hubwire.model.errors import PermanentError, TransientError
from hubwire.model.event import Event
from hubwire.model.plugin import Action, BatchingAction, Filter, Permission, Services, Transformer
from hubwire.model.settings import StrictModel

__version__ = "0.1.0"

__all__ = [
    "Action",
    "BatchingAction",
    "Event",
    "Filter",
    "PermanentError",
    "Permission",
    "Services",
    "StrictModel",
    "Transformer",
    "TransientError",
]
