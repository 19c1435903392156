"""Hydra's one global instance, borrowed from a sweep or from the caller's own app, and given back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from arbor.bundled import CONF

_lock = threading.RLock()


@contextmanager
def hydra_session() -> Iterator[GlobalHydra]:
    with _lock:
        theirs = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(CONF), version_base=None):
                yield GlobalHydra.instance()
        finally:
            GlobalHydra.instance().hydra = theirs
