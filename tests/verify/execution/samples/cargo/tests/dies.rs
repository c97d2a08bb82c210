#[test]
fn a_first() {}

#[test]
fn b_exits() {
    std::process::exit(0)
}
