"""JUnit XML, which most pipelines show as test results: a case for each regression."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dashboard.gate_formats import shared
from placement.engine.gate.answer import Answer


def write(answer: Answer) -> str:
    suite = Element("testsuite", name="zonewise gate")
    for outcome, regressions in (("failure", answer.regressions), ("skipped", [*answer.accepted, *answer.minor])):
        for regression in regressions:
            place = {"file": shared.one_line(regression.file), "line": str(regression.line)}
            case = SubElement(suite, "testcase", place, classname=shared.subject(regression), name=regression.code)
            SubElement(case, outcome, message=shared.consequence(regression)).text = shared.in_full(regression)
    if not answer.regressions:
        case = SubElement(suite, "testcase", classname="zonewise", name="gate")
        if not answer.passed:
            SubElement(case, "failure", message=shared.one_line(answer.headline))
    counts = {"failures": len(suite.findall("*/failure")), "skipped": len(suite.findall("*/skipped")), "errors": 0}
    suite.attrib |= {name: str(count) for name, count in (counts | {"tests": len(suite)}).items()}
    SubElement(suite, "system-out").text = "\n".join(map(shared.one_line, [answer.headline, *answer.notes]))
    suites = Element("testsuites")
    suites.append(suite)
    indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(suites, encoding="unicode")
