"""The names under which JavaScript files import a module's default export."""

from types import SimpleNamespace

import pytest

from jumar.verify.repair.default_imports import default_imports
from jumar.verify.repair.source import SourceFile


@pytest.mark.parametrize(
    ("importer", "path", "module", "function"),
    [
        ("var add = require('../');", "index.js", "module.exports = function (a) {\n};", "exports"),
        ("import add from '../sum.mjs';", "sum.mjs", "export default function (a) {\n}", "default"),
        ("import add from '../sum.js';", "sum.js", "export default (a) => {\n};", "default"),
        ("import add from '../sum.js';", "sum.js", "export default function sum(a) {\n}", "sum"),
        ('const add = require("../sum");', "sum.js", "function sum(a) {\n}\nmodule.exports = sum;", "sum"),
    ],
)
def test_the_imported_name_leads_to_the_function(importer, path, module, function):
    files = {path: SourceFile.parse(path, module.encode())}
    sources = SimpleNamespace(file=files.get, may_change=lambda _: True)
    found = default_imports(sources, SourceFile.parse("test/a.js", importer.encode()))
    assert [(name, unit.name) for name, unit in found] == [("add", function)]
