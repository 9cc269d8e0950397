"""Tells the store which stages the unfinished trials have called, so that their logs are found."""

import threading
from collections import defaultdict
from contextlib import suppress

from trialtree.core.trial import Trial
from trialtree.errors import StorageError
from trialtree.store import logs
from trialtree.store.store import Store

DELAY_SECONDS = 1.0
"""How long a change waits to be written. A trial that finishes sooner needs no entry."""


class CallsIndex:
    """The stage keys of each open trial by label. A finished trial's record lists them itself."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.RLock()
        self._keys: dict[str, dict[str, str]] = defaultdict(dict)
        self._unsaved: dict[str, Trial] = {}
        self._timer: threading.Timer | None = None

    def add(self, trial: Trial, label: str, key: str) -> None:
        """Note that the trial waits for a stage or has used it."""
        with self._lock:
            if self._keys[trial.id].get(label) != key:
                self._keys[trial.id][label], self._unsaved[trial.id] = key, trial
                if self._timer is None:
                    self._timer = threading.Timer(DELAY_SECONDS, self.save)
                    self._timer.start()

    def end(self, trial: Trial, finished: bool) -> None:
        """Forget a trial that has ended, after saving its entry unless it has finished."""
        with self._lock:
            if finished:
                self._unsaved.pop(trial.id, None)
            else:
                self.save()
            self._keys.pop(trial.id, None)

    def save(self) -> None:
        """Write the entries that have changed."""
        with self._lock, suppress(StorageError):  # The sweep's own writes report it.
            if self._timer:
                self._timer.cancel()
            unsaved, self._unsaved, self._timer = self._unsaved, {}, None
            for trial in unsaved.values():
                logs.put_calls(self._store, trial.id, trial.version, self._keys[trial.id])
