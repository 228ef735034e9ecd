#!/usr/bin/env python3
"""Writes the record of a release's predictions that tests/release checks, or compares a program with it.

At a release, with that release's program:

    { print_scenarios 0 110; print_scenarios 1000 16 24 built_in; } > random.yaml
    bench/release_record.py write PROGRAM random.yaml

After a change that moves answers:

    bench/release_record.py compare build/scalecast [--exact] [NAME...]
    bench/release_record.py compare build/scalecast --entries REASON [NAME...]

The second prints lines for tests/release/data/intended_changes.jsonl.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests/release/data"
RECORD = DATA / "predictions.jsonl"
INTENDED_CHANGES = DATA / "intended_changes.jsonl"
# The fields that are recorded, each with the share by which it may move.
TOLERANCES: dict[str, float] = json.loads((DATA / "tolerances.json").read_text())
# The tests run every recorded scenario, so slow ones are left out.
MOST_RECORDED_SECONDS = 3
MOST_COMPARED_SECONDS = 120

Value = float | str
Answers = dict[str, Value]


class NoAnswer(Exception):
    """The program refused a scenario, or failed on it."""


class TooSlow(NoAnswer):
    pass


def predict(program: str, scenario: str, most_seconds: float, *flags: str) -> Answers:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(scenario)
        file.flush()
        # Unlike subprocess's own limit, `timeout` also ends the simulations that the program forked.
        command = ["timeout", str(most_seconds), program, "simulate", file.name, "--json", "--no-advice", *flags]
        run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode == 124:
        raise TooSlow(f"no answer in {most_seconds} s")
    if run.returncode != 0:
        raise NoAnswer(f"exit status {run.returncode}: {run.stderr.strip()}")
    result = json.loads(run.stdout)
    answers: Answers = {}
    for field in TOLERANCES:
        value = result
        for part in field.split("."):
            value = value[part]
        answers[field] = value
    return answers


def agrees(field: str, value: Value, expected: Value) -> bool:
    if isinstance(value, str) or isinstance(expected, str):
        return value == expected
    return abs(value - expected) <= TOLERANCES[field] * abs(expected)


def shown(value: Value, released: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(released, str) or released in (0, value):
        return f"{value:.6g}"
    return f"{value:.6g} ({value / released - 1:+.1%})"


def write(program: str, random_scenarios: Path) -> None:
    files = {str(path.relative_to(ROOT)): path.read_text() for path in sorted(ROOT.glob("scenarios/**/*.yaml"))}
    scenarios = {name: text for name, text in files.items() if "\ncluster:" in text}
    for document in random_scenarios.read_text().split("--- # ")[1:]:
        name, text = document.split("\n", 1)
        scenarios[name] = text
    lines = []
    for name, text in scenarios.items():
        try:
            answers = predict(program, text, MOST_RECORDED_SECONDS)
        except TooSlow as reason:
            print(f"{name} is left out: {reason}", file=sys.stderr)
            continue
        lines.append(json.dumps({"name": name, "answers": answers, "scenario": text}, separators=(",", ":")) + "\n")
    RECORD.write_text("".join(lines))
    INTENDED_CHANGES.write_text("")
    print(f"Recorded {len(lines)} scenarios", file=sys.stderr)


def exact_answers(program: str, scenario: str) -> Answers:
    try:
        return predict(program, scenario, MOST_COMPARED_SECONDS, "--exact")
    except NoAnswer as reason:
        return dict.fromkeys(TOLERANCES, str(reason))


def compare(program: str, names: list[str], exact: bool, reason: str | None) -> int:
    """Prints the answers that differ from the record. Returns how many findings would fail the tests."""
    record = {entry["name"]: entry for entry in map(json.loads, RECORD.read_text().splitlines())}
    if unknown := set(names) - set(record):
        sys.exit(f"not in the record: {', '.join(sorted(unknown))}")
    changes = map(json.loads, filter(str.strip, INTENDED_CHANGES.read_text().splitlines()))
    intended = {(change["name"], change["field"]): change["value"] for change in changes}
    failures = 0
    for name in names or record:
        scenario, released = record[name]["scenario"], record[name]["answers"]
        try:
            answers = predict(program, scenario, MOST_COMPARED_SECONDS)
        except NoAnswer as error:
            print(f"{name}: {error}", file=sys.stderr)
            failures += 1
            continue
        moved = [field for field, value in answers.items() if not agrees(field, value, released[field])]
        exactly = exact_answers(program, scenario) if exact and moved else {}
        for field, value in answers.items():
            listed = (name, field) in intended
            if field not in moved:
                if listed:
                    print(f"{name} {field}: the intended change is no longer needed", file=sys.stderr)
                    failures += 1
                continue
            as_intended = listed and agrees(field, value, intended[name, field])
            failures += not as_intended
            if reason is None:
                line = f"{name} {field}: {shown(released[field], released[field])} -> {shown(value, released[field])}"
                line += f"; exact {shown(exactly[field], released[field])}" if exactly else ""
                print(line + ("; intended" if as_intended else ""), flush=True)
            elif not as_intended:
                print(json.dumps({"name": name, "field": field, "value": value, "reason": reason}))
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["write", "compare"])
    parser.add_argument("program")
    parser.add_argument("subjects", nargs="*", help="write: the file of random scenarios; compare: only these names")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--exact", action="store_true", help="show the program's --exact answer beside each difference")
    output.add_argument("--entries", metavar="REASON", help="print new differences as intended changes")
    arguments = parser.parse_intermixed_args()
    if arguments.action == "compare":
        sys.exit(1 if compare(arguments.program, arguments.subjects, arguments.exact, arguments.entries) else 0)
    if len(arguments.subjects) != 1:
        parser.error("write needs one file of random scenarios")
    write(arguments.program, Path(arguments.subjects[0]))


if __name__ == "__main__":
    main()
