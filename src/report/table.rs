//! Columns for `status` and `certs check`.

use super::clean;
use crate::text::counted;

pub fn text<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        [header.map(String::from)].into_iter().chain(rows.map(|row| row.map(|cell| clean(&cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or_default());
    let line = |row: &[String; N]| {
        let cells: Vec<String> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn time_left(days: i64) -> String {
    usize::try_from(days).map_or("expired".into(), |days| counted(days, "day"))
}
