"""`simulate`, `choose` and `diagnose`."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from ._program import InputError, RunError, run
from ._results import Choice, Diagnosis, Json, Prediction

File = Union[str, "os.PathLike[str]"]
Scenario = Union[File, Mapping[str, Any]]

FILE_KEYS = ("model.file", "profile", "catalogs")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _yaml(value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, ensure_ascii=False, allow_nan=False, indent=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"a scenario holds only numbers, text, lists and dicts: {error}") from None


def _from_here(value: Any, key: str = "") -> Any:
    """A scenario file names others from its own folder. A dict has none, so it names them from the current one."""
    if isinstance(value, Mapping):
        return {name: _from_here(inner, f"{key}.{name}".lstrip(".")) for name, inner in value.items()}
    if key in FILE_KEYS and isinstance(value, (list, tuple)):
        return [_from_here(item, key) for item in value]
    return os.path.abspath(value) if key in FILE_KEYS and isinstance(value, (str, os.PathLike)) else value


@dataclass
class _Request:
    """A command that can be made again, since its report takes longer than its answer and may never be wanted."""

    command: str
    path: str | None
    text: str  # Of a scenario that has no path.
    arguments: list[str]
    owner: object  # A measurement's files last only as long as it does.
    document: Json | None = None
    page: str = ""

    def answer(self, with_report: bool) -> Json:
        with tempfile.TemporaryDirectory(prefix="scalecast-") as folder:
            path, page = self.path or os.path.join(folder, "scenario"), Path(folder, "report.html")
            if not self.path:
                Path(path).write_text(self.text, encoding="utf-8")
            try:
                printed = run([self.command, path, *self.arguments, "--json", *[f"--html={page}"] * with_report])
            except InputError as error:
                raise InputError(str(error).replace(folder + os.sep, "")) from None
            document = json.loads(printed)
            if self.document not in (None, document):
                raise RunError("the scenario's files have changed, so this result has no report; ask again")
            self.document = document
            self.page = page.read_text(encoding="utf-8", errors="replace") if with_report else ""
        return document

    def report(self) -> str:
        if not self.page:
            self.answer(with_report=True)
        return self.page


def _ask(
    command: str, scenario: Scenario, settings: Mapping[str, Any] | None, options: Json, files: Sequence[File] = ()
) -> tuple[Json, Any]:
    if not isinstance(scenario, (str, os.PathLike, Mapping)):
        raise InputError(f"a scenario is a path, a dict or a measurement, not a {type(scenario).__name__}")
    if not isinstance(settings, (Mapping, type(None))):
        raise InputError('`set` is a dict, such as {"cluster.workers.count": 8}')
    if isinstance(scenario, Mapping):
        path, text, settings = None, _yaml(_from_here(scenario)), _from_here(settings)
    else:
        path, text = os.path.abspath(scenario), ""
    arguments = [os.path.abspath(file) for file in files]
    arguments += [f"--set={key}={' '.join(_yaml(value).splitlines())}" for key, value in (settings or {}).items()]
    for name, value in options.items():
        if value is not None and value is not False:
            given = os.path.abspath(value) if name == "profile" else value
            arguments.append(f"--{name}" if value is True else f"--{name}={given}")
    request = _Request(command, path, text, arguments, scenario)
    return request.answer(with_report="ipykernel" in sys.modules), request.report


def simulate(
    scenario: Scenario,
    *,
    set: Mapping[str, Any] | None = None,
    profile: File | None = None,
    seed: int | None = None,
    exact: bool = False,
    advice: bool = True,
) -> Prediction:
    """Predicts one configuration, and says what limits it.

    `scenario` is a YAML file, the same as a dict, or what `measure` returned. `set` changes dotted keys, and None
    removes one. `exact` turns every shortcut off, and `advice=False` skips the simulations of what would help.
    """
    options = {"profile": profile, "seed": seed, "exact": exact, "no-advice": not advice}
    return Prediction(*_ask("simulate", scenario, set, options))


def choose(
    scenario: Scenario,
    *,
    set: Mapping[str, Any] | None = None,
    profile: File | None = None,
    seed: int | None = None,
    exhaustive: bool = False,
    export: str | None = None,
) -> Choice:
    """Searches configurations, and says what to rent. If nothing meets the goal, the result's `best` is None.

    With `export`, a format such as "slurm", the result's `export` is the winner as that launcher's file.
    """
    options = {"profile": profile, "seed": seed, "exhaustive": exhaustive, "export": export}
    return Choice(*_ask("choose", scenario, set, options))


def diagnose(
    scenario: Scenario, *files: File, set: Mapping[str, Any] | None = None, profile: File | None = None
) -> Diagnosis:
    """Says why a job is slow. Its `observed` speeds, and the logs and traces in `files`, are what happened."""
    return Diagnosis(*_ask("diagnose", scenario, set, {"profile": profile}, files))
