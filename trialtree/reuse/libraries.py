"""Tells installed libraries from project code, and identifies the libraries' versions."""

import importlib.metadata
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from trialtree.reuse import file_hashes
from trialtree.reuse.locations import cache_folders

ALWAYS = {"mlflow", "numpy", "pydantic", "ray", "torch", "trialtree", *sys.stdlib_module_names}
"""The packages that are never project code, because the engine itself runs on them."""
_COMPUTES_WITH = {
    "adapters": ("transformers", "tokenizers", "torch"),
    "deepspeed": ("torch",),
    "rouge_score": ("nltk",),
    "transformers": ("tokenizers", "torch"),
}
"""The libraries that each library computes with, on which a stage depends without an import."""


def holds_libraries(folder: Path) -> bool:
    """Return whether the packages in this folder of `sys.path` are installed libraries."""
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return (
        # Another environment's libraries may be on the path too, as is common on clusters.
        not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
        or any(folder.is_relative_to(root) for root in (*roots, *cache_folders()))
        or any(folder.glob("*.dist-info"))
    )


def computing(modules: Iterable[str]) -> list[str]:
    """Return the top-level packages that these modules compute with."""
    tops = {name.partition(".")[0] for name in modules}
    tops |= {other for top in tops for other in _COMPUTES_WITH.get(top, ())}
    return sorted(tops - {"trialtree", "typing_extensions", *sys.stdlib_module_names})


def versions(top: str) -> dict[str, str]:
    """Return the version of each distribution that provides a top-level module."""
    try:
        return {top: importlib.metadata.version(top)}
    except (importlib.metadata.PackageNotFoundError, ValueError):
        names = sorted(_distributions().get(top, ()))
        return {name: importlib.metadata.version(name) for name in names}


def contents(top: str, distributions: Iterable[str]) -> str:
    """Return a hash of a library's files, or "" if its version identifies it.

    The version is trusted only for a compiled library from a package index, whose files differ
    between platforms and versions of Python. Any other may be installed again with changes.
    """
    found = [importlib.metadata.distribution(name) for name in distributions]
    if found and all(
        "-none-any" not in (d.read_text("WHEEL") or "") and not d.read_text("direct_url.json")
        for d in found
    ):
        return ""
    if (spec := PathFinder.find_spec(top)) is None:
        return ""
    places = spec.submodule_search_locations or [spec.origin or ""]
    return "".join(file_hashes.of_tree(place) for place in places)


_distributions = cache(importlib.metadata.packages_distributions)
