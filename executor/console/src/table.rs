use consign_manifest::text::printable;
use unicode_width::UnicodeWidthStr;

const WIDEST_COLUMN: usize = 200;

/// Rows with their columns aligned, as a terminal shows them.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|it| printable(it).width()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let cell = |(text, width): (&String, &usize)| {
        let text = printable(text);
        format!("{text}{}  ", " ".repeat(WIDEST_COLUMN.min(*width).saturating_sub(text.width())))
    };
    rows.iter().map(|row| row.iter().zip(&widths).map(cell).collect::<String>().trim_end().to_owned() + "\n").collect()
}

#[test]
fn a_chinese_character_takes_two_columns() {
    let rows = [["订单", "1"], ["abc", "2"]].map(|row| row.map(String::from).to_vec());
    assert_eq!(table(&rows), "订单  1\nabc   2\n");
}
