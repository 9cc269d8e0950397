"""Writing out the code, settings and library versions that are stored with a sweep."""

from pathlib import Path

from trialtree.core.yaml_writer import dump
from trialtree.store.sweep_reader import StoredSweep

REQUIREMENTS = """\
# The libraries that were installed when {name} ran, with Python {python}.
"""


def unpack(sweep: StoredSweep, folder: Path) -> None:
    """Write the sweep's modules, its resolved sweep file and `requirements.txt` into `folder`."""
    record = sweep.record
    for name, module in sweep.store.blob(record.source).load().items():
        path = folder.joinpath(*name.split("."))
        is_package = Path(module["path"]).name == "__init__.py"
        path = path / "__init__.py" if is_package else path.with_suffix(".py")
        if name.startswith("./"):  # A script is named by its path.
            path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(module["text"], encoding="utf-8")
    spec = {key: value for key, value in record.spec.items() if key != "folder"}
    spec.setdefault("profiles", {record.profile: {}})
    text = dump(spec)
    (folder / f"{record.name}.yaml").write_text(text, encoding="utf-8")
    python = record.provenance.get("library.python", "unknown")
    pins = [f"{name}=={v}\n" for name, v in record.libraries.items() if name != "trialtree"]
    header = REQUIREMENTS.format(name=record.name, python=python)
    (folder / "requirements.txt").write_text(header + "".join(pins), encoding="utf-8")
