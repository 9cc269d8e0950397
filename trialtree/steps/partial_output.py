"""Keeps a running step's files in the store, so that a later attempt finds them on any node."""

import time
from contextlib import suppress
from pathlib import Path

from trialtree.execution.stage_context import StageContext
from trialtree.reuse import file_hashes
from trialtree.steps.private_folder import Changes, PrivateFolder, with_files
from trialtree.steps.stored_credentials import concealed, revealed
from trialtree.steps.team import Team
from trialtree.values.folder import Folder

CHECK_SECONDS = 1.0
PAUSE_FACTOR = 20
"""After a save, the next waits for this many times as long as it took."""
LARGE_BYTES = 1_000_000
"""The size from which a changing file delays a save. A smaller one may be a busy log."""

_Listing = dict[str, list[int]]


class PartialOutput:
    """The checkpoint of a step that has `resume: true`. For any other step it does nothing."""

    def __init__(
        self, context: StageContext, team: Team, out: Path, private: PrivateFolder, logs: Path
    ) -> None:
        """Fill the folders with what an earlier attempt saved, if its inputs still hold."""
        self._team, self._out, self._private, self._logs = team, out, private, logs
        self._checkpoint = context.checkpoint() if context.options["resume"] else None
        self._longest_pause = context.sweep_context.options.checkpoint_seconds
        self.advice = ""
        """A line to put before an error, which a torn file may have caused."""
        if self._checkpoint and (saved := self._checkpoint.load()):
            folder, changes, earlier_logs = saved
            revealed(folder).copy_to(out)
            private.apply(with_files(changes, revealed(changes["files"])))
            earlier_logs.copy_to(logs)
            print("Resuming: the output folder holds what an earlier attempt had written.")
            self.advice = "The step had resumed. To start afresh, run it with `resume: false`.\n"
        team.gathered(None)
        self._saved = self._seen = self._listing() if self._checkpoint else {}
        self._next_check = time.monotonic() + CHECK_SECONDS

    def save_if_due(self) -> None:
        """Save the folder if it has changed, and the program is not in the middle of a write."""
        if self._checkpoint is None or not self._team.gathered(self._is_time())[0]:
            return
        start, before, self._seen = time.monotonic(), self._seen, self._listing()
        self._next_check = start + CHECK_SECONDS
        changed = any(self._team.gathered(self._seen != self._saved))
        if not (changed and all(self._team.gathered(_at_rest(before, self._seen)))):
            return
        copy, is_whole = None, False
        with suppress(FileNotFoundError):  # The program has just deleted a file.
            copy = self._copy() if self._team.leads else None
            is_whole = _at_rest(self._seen, self._listing())
        if all(self._team.gathered(is_whole)):
            self._checkpoint.save(copy)
            self._saved = self._seen
        pause = min(PAUSE_FACTOR * (time.monotonic() - start), self._longest_pause)
        self._next_check = time.monotonic() + max(pause, CHECK_SECONDS)

    def _copy(self) -> tuple[Folder, Changes, Folder]:
        changes = self._private.changes((), take=False)
        changes = with_files(changes, concealed(changes["files"]))
        return concealed(Folder(self._out)), changes, Folder(self._logs)

    def _is_time(self) -> bool:
        assert self._checkpoint
        return self._checkpoint.is_urgent() or time.monotonic() >= self._next_check

    def _listing(self) -> _Listing:
        if not self._team.leads:
            return {}
        return dict(file_hashes.signatures(str(self._out))) | self._private.listing()


def _at_rest(before: _Listing, after: _Listing) -> bool:
    return before.keys() == after.keys() and all(
        before[name] == found for name, found in after.items() if found[0] >= LARGE_BYTES
    )
