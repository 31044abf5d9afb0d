//! Figures for people to read.

/// Aligns the first column to the left and the others to the right, and leaves out those that
/// have nothing but a heading.
pub fn render<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let headings = headings.map(String::from);
    let mut lines = vec![String::new(); rows.len() + 1];
    for column in (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())) {
        let cells = || std::iter::once(&headings).chain(rows).map(|row| &row[column]);
        let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells()) {
            *line +=
                &if column == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Three significant digits, or more for a whole number.
pub fn number(value: f64) -> String {
    let decimals = [9.995, 99.95].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        999_500.0.. => format!("{}M/s", number(per_second / 1e6)),
        999.5.. => format!("{}k/s", number(per_second / 1e3)),
        _ => format!("{}/s", number(per_second)),
    }
}

pub fn microseconds(value: f64) -> String {
    match value {
        999_500.0.. => format!("{} s", number(value / 1e6)),
        999.5.. => format!("{} ms", number(value / 1e3)),
        _ => format!("{} µs", number(value)),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_units() {
        assert_eq!([93_449.0, 999_700.0, 12.0].map(rate), ["93.4k/s", "1.00M/s", "12.0/s"]);
        assert_eq!([199.4, 6_400_000.0].map(microseconds), ["199 µs", "6.40 s"]);
    }

    #[test]
    fn columns_align_and_empty_ones_vanish() {
        let rows = [["a", "", "1 µs"], ["long", "", ""]].map(|row| row.map(String::from));
        assert_eq!(render(["w", "gone", "p"], &rows), "w        p\na     1 µs\nlong\n");
    }
}
