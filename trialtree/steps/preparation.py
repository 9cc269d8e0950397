"""How the settings of a sweep with steps become the calls of its commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trialtree.core.config import Config, Prepared, Setup
from trialtree.errors import InputError
from trialtree.planning import step_calls
from trialtree.planning.delivery import Delivery
from trialtree.planning.preparation import Preparation


class StepPreparation(Preparation):
    """Checks that each setting reaches a script, and says what each step receives."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._delivery = Delivery(self.sweep.spec, self.sweep.folder)
        self._first_places: dict[str, str] = {}
        """Where each problem was first found, so that it is reported once."""

    def settings(self, changes: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings, in which a dotted key is the same as a nested one."""
        return step_calls.settings_of(self.sweep.spec.config, changes, values)

    def prepare(self, config: Config, setup: Setup, variant: str) -> Prepared:
        """Return the steps of the trials with this config, or raise `InputError`."""
        where, settings = self.sweep.where(variant), config.model_extra or {}
        try:
            inputs = step_calls.inputs_of(self.sweep.spec, settings)
            if not self.is_stored:
                self._delivery.check(inputs.calls, settings)
            where = str(self.sweep.path)
            if self.is_local and not self.is_stored:
                for call in inputs.calls:
                    step_calls.check_programs(call, Path.cwd())  # The workspace has entered it.
        except InputError as error:
            where = self._first_places.setdefault(str(error), where)
            raise InputError(f"{where}: {error}") from None
        return Prepared(inputs)

    def shortened(self, config: Config) -> Config:
        """Refuse `--smoke`."""
        raise InputError(
            "--smoke can't shorten a script. Run one short trial with --only and --set instead, "
            "as in --set config.epochs=1."
        )

    def notes(self) -> list[str]:
        """Return the caveats about seeds and about words that only a shell would expand."""
        return step_calls.notes(self.sweep.spec)
