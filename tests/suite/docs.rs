//! The two READMEs agree. `tests/python/test_docs.py` checks the code and the links of the docs.

#[test]
fn the_chinese_readme_has_the_same_code_links_and_figures() {
    fn facts(readme: &str) -> [Vec<&str>; 3] {
        let code = readme.split("```").skip(1).step_by(2);
        let links = readme.split("](docs/").skip(1).filter_map(|rest| rest.split(')').next());
        let numbers = readme.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
        let figures = numbers.map(|number| number.trim_matches('.')).filter(|number| number.contains('.'));
        [code.collect(), links.collect(), figures.collect()]
    }
    assert_eq!(facts(include_str!("../../README.zh-CN.md")), facts(include_str!("../../README.md")));
}
