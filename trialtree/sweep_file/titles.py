"""The titles of sweeps, which name a profile only if the sweep has one.

A file without profiles still runs under a profile's name, which is part of the sweep's id. Such
a sweep is marked by an empty `profiles` section, both when loaded and when stored.
"""

from trialtree.store.records import SweepRecord
from trialtree.sweep_file.schema import LoadedSweep


def profile_of(sweep: LoadedSweep | SweepRecord) -> str:
    """Return the profile to label a sweep with, or an empty string if it has none."""
    if isinstance(sweep, SweepRecord):
        unlabelled = sweep.spec.get("profiles") == {}
    else:
        unlabelled = "profiles" in sweep.spec.model_fields_set and not sweep.spec.profiles
    return "" if unlabelled else sweep.profile


def title_of(sweep: LoadedSweep | SweepRecord, *remarks: str) -> str:
    """Return the sweep's name, followed in brackets by its profile and any remarks."""
    aside = ", ".join(filter(None, [profile_of(sweep), *remarks]))
    return f"{sweep.name} ({aside})" if aside else sweep.name
