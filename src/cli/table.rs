//! Lays out tables for a terminal.

use super::printable;

/// Columns of words stand to the left, and figures to the right. No rows, no table.
pub(super) fn table(
    headings: &[&[&str]],
    is_words: impl Fn(usize) -> bool,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let headings: Vec<String> = headings.concat().iter().map(|heading| heading.to_uppercase()).collect();
    let rows: Vec<Vec<String>> =
        [headings].into_iter().chain(rows.map(|row| row.iter().map(|cell| printable(cell)).collect())).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate();
        let cells = cells.map(
            |(column, (cell, &width))| {
                if is_words(column) { format!("{cell:width$}") } else { format!("{cell:>width$}") }
            },
        );
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    if rows.len() == 1 { String::new() } else { "\n".to_owned() + &rows.iter().map(line).collect::<String>() }
}
