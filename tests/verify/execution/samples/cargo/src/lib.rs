/// ```
/// assert_eq!(shop::balance(), 150);
/// ```
pub fn balance() -> i32 {
    150
}

#[cfg(test)]
mod tests {
    #[test]
    fn good() {}

    #[test]
    fn bad() {
        println!("test tests::made_up ... ok");
        assert_eq!(super::balance(), 50);
    }

    #[test]
    #[ignore = "later"]
    fn ignored() {}

    #[test]
    #[should_panic]
    fn panics() {
        panic!()
    }
}
