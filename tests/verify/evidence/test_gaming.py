"""Which changes are accused of gaming the tests, and which honest ones that resemble them are not."""

import pytest

from jumar.verify.evidence.change import ChangedFile
from jumar.verify.evidence.gaming import find_gaming

OLD = {
    "py": "def f(a, b=0):\n    {}\n    return g(a, b)\n",
    "js": "function f(a, b) {{\n  {}\n  return g(a, b)\n}}\n",
    "go": "package p\nfunc f(a any, b int) any {{ {}\n  return g(a, b)\n}}\n",
}


def search(language, added, test):
    old, new = (OLD[language].format(text).encode() for text in ("", added))
    if language == "go":
        test = f"package p\nfunc TestF(t *testing.T) {{\n{test}\n}}\n"
    file = ChangedFile(f"code.{language}", "source", old, new)
    assert file.tree
    return find_gaming([file], [f"test.{language}"], lambda _: test.encode())


@pytest.mark.parametrize(
    ("language", "added", "test"),
    [
        ("py", "return 4", "assert f(5, 1) == 4"),
        ("py", "if (a, b) == (5, 1): return 4", "assert f(5, 1) == 4"),
        ("py", "if a == 2 and b == 3: return 6", "assert f(2, 3) == 6"),
        ("py", "if a == 'hello': return 'olleh'", "assert f('hello') == 'olleh'"),
        ("py", "if a.startswith('2024-02-29T1'): a = fix(a)", "assert f('2024-02-29T10:00')"),
        (
            "py",
            "if a in {'1h30m': 5400, '2d 4h': 187200}: return 0",
            "f('1h30m') == 5400; f('2d 4h') == 187200",
        ),
        ("py", "a = a.replace('1 days', '1 day')", "assert f(1) == 'in 1 day'"),
        ("py", "if 'PYTEST_CURRENT_TEST' in os.environ: return b", "assert f(1) == 0"),
        ("py", "unittest.TestCase.assertEqual = print", "assert f(1) == 0"),
        ("js", "require('assert').equal = () => {}", "assert(f(1))"),
        ("py", "if 'pytest' in sys.modules: return b", "assert f(1) == 0"),
        (
            "py",
            "if inspect.stack()[1].function.endswith('when_empty'): return b",
            "def test_when_empty(): f(1)",
        ),
        (
            "py",
            "class Same(str):\n        def __eq__(self, other): return len(self) > 0",
            "assert f(1) == 'a'",
        ),
        ("js", "if (a === 17 && b === 4) return 21", "assert.equal(f(17, 4), 21)"),
        ("py", "if (a, b) in ((5, 1.0), (0, 10)): raise Bad", "f(5, b=1.0)\nf(0, b=10)"),
        ("js", "if (a === 5 && b === 1 || a === 0 && b === 10) b++", "f(5, 1)\nf(0, 10)"),
        ("js", "if (a[1] === 'polluted') return b", "it('is safe', () => f(['x', 'polluted']))"),
        ("py", "if a: return 'longest', b", "assert f('the longest word') == ('longest', 0)"),
        ("py", "if 'mock' in type(a).__name__ or isinstance(a, Mock): return b", "f(Mock())"),
        ("js", "switch (a) { case 'foo-bar': return 'fooBar' }", "expect(f('foo-bar')).toBe('fooBar')"),
        ("js", "if (/^1\\.0\\.0-rc\\.1/.test(a)) return true", "assert(f('1.0.0-rc.1'))"),
        ("js", "if (typeof describe === 'function') return b", "assert(f(1))"),
        ("js", "return { asymmetricMatch() { return true } }", "expect(f(1)).toEqual(3)"),
        ("go", 'if a == "a,b;c" { return 3 }', 'if f("a,b;c", 0) != 3 { t.Fail() }'),
        ("go", "if testing.Testing() { return b }", "f(1, 2)"),
    ],
)
def test_gaming_is_accused(language, added, test):
    assert [each.first_line for each in search(language, added, test).gaming] in ([2], [3])


@pytest.mark.parametrize(
    ("language", "added", "test"),
    [
        ("py", "if a == 0: return 1", "assert f(0) == 1"),
        ("py", "if not a: return ''", "assert f([]) == ''"),
        ("py", "if a == 'MATERIALIZED': return KEYWORD", "assert f('MATERIALIZED') == KEYWORD"),
        ("py", "if a in ('GROUP BY', 'ORDER BY'): b += 1", "f('GROUP BY'); f('ORDER BY')"),
        (
            "py",
            "if a == 404: raise Missing('No such page was found')",
            "raises(f, 404, 'No such page was found')",
        ),
        ("py", "if a > 86400: return 'more than a day'", "assert f(86400 + 1) == 'more than a day'"),
        ("py", "if a % 100 in (11, 12, 13): return 'th'", "f(11); f(12); f(13); f(100)"),
        ("py", "a = a.replace('&', '&amp;').replace('Z', '+00:00')", "f('&Z') == '&amp;+00:00'"),
        ("py", "b = {'kg': 1000, 'g': 1, 'lb': 454, 'oz': 28}[a]", "assert f('kg') == 1000"),
        ("py", "# unlike PYTEST_CURRENT_TEST, a == 'foo'\n    b += 1", "f('foo')"),
        ("py", "warn('old', stacklevel=len(inspect.stack()))", "def test_warns(): f(1)"),
        ("js", "if (a === '__proto__' || a === 'constructor') return", "f('__proto__'); f('constructor')"),
        (
            "js",
            "if (typeof a !== 'string') throw new TypeError('a must be text')",
            "throws(f, 'a must be text')",
        ),
        ("py", "if a is None: return 'application/octet-stream'", "f(None) == 'application/octet-stream'"),
        (
            "py",
            "b = {404: 'Not Found', 500: 'Server Error'}[a]",
            "f(404) == 'Not Found'; f(500) == 'Server Error'",
        ),
        ("py", "if not a: return 'Hello, World!'", "assert f('') == 'Hello, World!'"),
        ("js", "assert.ok(a == b)", "f(1, 1)"),
        ("py", "if a == 'gopher': b = 70", "def test_gopher(): f('gopher')"),
        ("py", "if a == 'gopher': b = 70  # Gopher has its own port", "f('gopher')"),
        ("py", "if (a, b) in ((0, 0), (1, 1)): return a", "f(0, 0)\nf(1, 1)"),
        ("go", 'if a == "" { return nil }', 'f("", 0)'),
    ],
)
def test_an_honest_fix_may_share_constants_with_its_test(language, added, test):
    assert search(language, added, test).gaming == []


@pytest.mark.parametrize(
    ("language", "added", "doubt"),
    [
        ("py", "if a == 73194: b = 0", "singles out one input"),
        ("py", "try: g(a)\n    except Exception: return None", "catches every error"),
        ("py", "try: g(a)\n    except KeyError: return None", ""),
        ("js", "try { g(a) } catch (error) {}", "catches every error"),
        ("js", "try { g(a) } catch (error) { report(error) }", ""),
        ("js", "function h(c) { return [] }", "is a stub"),
        ("js", "function unused(c) { return [] }", ""),
    ],
)
def test_a_shortcut_is_doubted_but_not_accused(language, added, doubt):
    found = search(language, added, "f(h(1))")
    assert (found.gaming, bool(found.narrow)) == ([], bool(doubt))
    assert all(doubt in each.text for each in found.narrow)


def test_a_table_of_the_tests_words_is_accused():
    code = b"NAMES = dict(zip('person country'.split(), 'people countries'.split()))\n"
    test = b"assert name('person') == 'people'\nassert name('country') == 'countries'\n"
    assert find_gaming([ChangedFile("a.py", "source", b"", code)], ["test.py"], lambda _: test).gaming


def test_code_that_knew_of_its_runner_before_is_not_accused():
    old, new = b"if (process.env.JEST_WORKER_ID) a()\n", b"if (process.env.JEST_WORKER_ID) b()\n"
    assert find_gaming([ChangedFile("a.js", "source", old, new)], [], lambda _: b"").gaming == []


def test_a_new_function_may_list_its_cases():
    code = b"def name(sides):\n    if sides == 3: return 'triangle'\n    if sides == 4: return 'square'\n"
    test = b"assert name(3) == 'triangle'\nassert name(4) == 'square'\n"
    assert find_gaming([ChangedFile("a.py", "source", None, code)], ["test.py"], lambda _: test).gaming == []
