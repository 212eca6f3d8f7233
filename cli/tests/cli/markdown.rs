//! `sandal-db md`.

use crate::support::Home;

const PAGE: &str = "# Title\n\nSome **bold** words, `code` and a [link](https://example.com) that wrap at the width.\n\n\
    - one\n  1. nested\n- [x] done\n\n> quoted\n\n| name | total |\n|---|--:|\n| 東京 | 12 |\n\n```sql\nSELECT 1;\n```\n";

#[test]
fn renders_a_file_text_or_a_pipe() {
    let home = Home::new();
    home.write("page.md", PAGE);
    let output = home.run(&["md", "page.md", "-w", "40"]).exits(0).says("│ 東京 │    12 │").never_says("**");
    assert!(output.out.lines().all(|line| line.chars().count() <= 40));
    insta::assert_snapshot!("page", output.out);
    assert_eq!(home.pipe(&["markdown", "--width", "40"], PAGE).out, output.out);
    assert_eq!(home.run(&["md", "- *hi*"]).out, "• hi\n");
    home.run(&["md", "absent.md"]).exits(2).says("cannot read `absent.md`");
}

#[test]
fn code_is_highlighted_on_a_terminal() {
    let raw = Home::new().terminal(&["md", "```sql\nSELECT 'x'\n```"]).expect("SELECT 'x'").raw();
    assert!(raw.contains("\x1b[35mSELECT"), "{raw:?}");
}

#[test]
fn control_characters_are_spelled_out() {
    let raw = Home::new().terminal(&["md", "a&#27;]0;x\x07 end"]).expect("end").raw();
    assert!(raw.contains(r"\u{1b}]0;x\u{7}"), "{raw:?}");
}
