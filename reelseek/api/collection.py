"""The API's one object."""

from reelseek.api.learning import Learning
from reelseek.api.verifying import Verifying


class Collection(Learning, Verifying):
    """A store of videos, with the same verbs as the command line. Keep one around: it holds models and indexes warm.

    Args:
        store: The store's folder; by default ``$REELSEEK_STORE``, else ``./reelseek-store``.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        precision: ``auto``, ``half`` or ``float32``.
    """
