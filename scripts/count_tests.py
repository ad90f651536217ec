"""Sums up a ctest run case by case, and says why tests were skipped.

Each of ctest's tests is a whole runner (GoogleTest, lit or pytest) that leaves a JUnit report named
after it. ctest's own report, ctest.xml, reveals the runners that failed without blaming a case.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def add_case(self, runner: str, case: ElementTree.Element) -> None:
        skip = case.find("skipped")
        if has_failed(case):
            self.failed.append(f"{runner}: {case.get('classname')}.{case.get('name')}")
        elif skip is not None:
            self.skipped[skip_reason(skip)] += 1
        elif case.get("status") == "notrun":
            self.skipped["disabled"] += 1
        else:
            self.passed += 1

    def add_runner(self, runner: ElementTree.Element, results: Path) -> None:
        name = runner.get("name", "")
        failures_before = len(self.failed)
        for case in read_cases(results / f"{name}.xml"):
            self.add_case(name, case)
        if runner.get("status") != "run" and len(self.failed) == failures_before:
            self.failed.append(f"{name}: it crashed, timed out or did not start")


def has_failed(case: ElementTree.Element) -> bool:
    return case.find("failure") is not None or case.find("error") is not None


def skip_reason(skip: ElementTree.Element) -> str:
    """The message, without the line on which GoogleTest gives the place."""
    message = re.sub(r"\A.*:\d+\n", "", skip.get("message", ""))
    return " ".join(message.split()) or "no reason given"


def read_cases(report: Path) -> list[ElementTree.Element]:
    try:
        return list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return []


def main(results: Path) -> int:
    tally = Tally()
    for runner in read_cases(results / "ctest.xml"):
        tally.add_runner(runner, results)
    for reason, count in sorted(tally.skipped.items()):
        print(f"skipped {count}: {reason}")
    for name in tally.failed:
        print(f"FAILED {name}")
    print(
        f"tests: {tally.passed} passed, {len(tally.failed)} failed, {tally.skipped.total()} skipped"
    )
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
