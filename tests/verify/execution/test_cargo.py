def assert_every_outcome(checkout):
    assert {name: (test.status, test.file) for name, test in checkout.tests.items()} == {
        "shop src/lib.rs::tests::bad": ("failed", "src/lib.rs"),
        "shop src/lib.rs::tests::good": ("passed", "src/lib.rs"),
        "shop src/lib.rs::tests::ignored": ("skipped", "src/lib.rs"),
        "shop src/lib.rs::tests::panics": ("passed", "src/lib.rs"),
        "dies tests/dies.rs::a_first": ("passed", "tests/dies.rs"),
        "dies tests/dies.rs::b_exits": ("failed", "tests/dies.rs"),
        "shop doc::src/lib.rs - balance": ("passed", "src/lib.rs"),
    }
    message = "assertion `left == right` failed\n  left: 150\n right: 50\n  at src/lib.rs:16:9"
    assert checkout.tests["shop src/lib.rs::tests::bad"].message == message
    assert checkout.tests["dies tests/dies.rs::b_exits"].message == "did not finish"


def test_real_cargo(checkout):
    checkout.needs("cargo")
    checkout.copy_sample("cargo")
    checkout.environ["CARGO_NET_OFFLINE"] = "true"
    checkout.check("cargo test --color always --no-fail-fast -- --test-threads 1")
    assert_every_outcome(checkout)
    assert checkout.check("cargo test --lib nothing") == {}
    assert checkout.check("cargo test --lib --quiet") is None
    assert checkout.check("cargo test --test dies exits -- --test-threads 2") == {
        "dies tests/dies.rs": "failed"
    }

    checkout.write({"tests/dies.rs": "fn broken( {"})
    assert checkout.check("cargo test") == {'shop test "dies"': "failed"}
    (broken,) = checkout.report.tests
    assert broken.load_error
    assert "unclosed delimiter\n --> tests/dies.rs:1" in broken.message


def test_recorded_output(checkout):
    checkout.copy_sample("cargo")
    checkout.replay("output/cargo.txt")
    assert_every_outcome(checkout)
