import pytest

REPORT = """<?xml version="1.0" encoding="{encoding}"?>
<!-- <written> by a tool -->
<testsuites><testsuite name="all"><testsuite name="shop.BankTest">
  <testcase classname="shop.BankTest" name="残高"/>
  <testcase classname="shop.BankTest" name="bad"><failure message="150 != 50">\x1b[31mat BankTest:7</failure>
    <system-out>noise</system-out></testcase>
  <testcase classname="shop.BankTest" name="bad"><error><![CDATA[Boom
at Bank:3]]></error></testcase>
  <testcase classname="shop.BankTest" name="later"><skipped/></testcase>
</testsuite></testsuite></testsuites>
"""


def read(checkout, data):
    path = checkout.root / "bank/target/TEST-bank.xml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return checkout.read(written=[path])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "shift_jis"])
def test_nested_suites_in_any_encoding(checkout, encoding):
    checkout.write({"bank/src/test/java/shop/BankTest.java": ""})
    assert read(checkout, REPORT.format(encoding=encoding).encode(encoding)) == {
        "all > shop.BankTest > 残高": "passed",
        "all > shop.BankTest > bad": "failed",
        "all > shop.BankTest > bad #2": "failed",
        "all > shop.BankTest > later": "skipped",
    }
    _, bad, error, _ = checkout.report.tests
    assert (bad.message, bad.trace, error.message) == ("150 != 50", "at BankTest:7", "Boom")
    assert bad.file == "bank/src/test/java/shop/BankTest.java"


def test_a_real_report_beside_a_probed_runner(checkout):
    checkout.write({"test_a.py": "def test_it(): assert 1 == 2", "a.test.js": "require('node:test')('js')"})
    assert checkout.check("python -I -m pytest --junitxml=out/report.xml; node --test") == {
        "a.test.js > js": "passed",
        "pytest > test_a > test_it": "failed",
    }
    assert checkout.report.runner == "node+junit"


def test_other_xml_is_no_report_and_an_empty_suite_is_an_empty_one(checkout):
    assert read(checkout, b"<coverage><testsuite/></coverage>") is None
    assert read(checkout, b"<testsuites/>") == {}


def test_a_torn_report_keeps_its_results_and_says_so(checkout):
    assert read(checkout, b'<testsuite><testcase name="a"/><testcase na') == {
        "a": "passed",
        "bank/target/TEST-bank.xml": "failed",
    }


def test_entities_are_refused(checkout):
    data = b'<!DOCTYPE testsuite [<!ENTITY a "aaaa">]><testsuite><testcase name="&a;"/></testsuite>'
    assert read(checkout, data) == {"bank/target/TEST-bank.xml": "failed"}
    assert "entity" in checkout.report.tests[0].message
