//! The whole report as one HTML file that needs no other.

use anyhow::Result;

use super::tables::HEADINGS;
use super::{Report, charts};

const STYLE: &str = "
    body { font: 15px/1.5 system-ui, sans-serif; color: #24292f; max-width: 900px; margin: 2em auto }
    table { border-collapse: collapse; width: 100% }
    th, td { padding: 3px 8px; border-bottom: 1px solid #e4e7eb; text-align: right }
    td { white-space: nowrap }
    .facts td { white-space: normal }
    th:first-child, td:first-child, .facts td { text-align: left }
    .short td:last-child { color: #c92a2a }
    svg { max-width: 100%; height: auto; margin: 8px 0 }
";

pub fn page(Report { facts, rows }: &Report) -> Result<String> {
    let mut charts = vec![charts::throughput(rows)?, charts::latency_against_load(rows)?];
    for row in rows.iter().filter(|row| charts::has_percentiles(row)) {
        charts.push(charts::percentiles(row)?);
    }
    for row in rows {
        charts.push(charts::failover(row)?);
    }
    let headline = charts::headline(rows)?.unwrap_or_default();
    let charts: String = charts.into_iter().flatten().collect();
    let figures =
        rows.iter().map(|row| line(if row.is_short() { "short" } else { "" }, "td", &row.cells()));
    let figures = line("", "th", &HEADINGS) + &figures.collect::<String>();
    let errors = rows.iter().flat_map(|row| &row.errors);
    let errors: String =
        errors.map(|error| format!("<p>Failed: {}</p>\n", escape(error))).collect();
    let facts: String =
        facts.iter().map(|(label, text)| line("facts", "td", &[label, text])).collect();
    Ok(format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<title>Zabra beside ZooKeeper</title>\n\
         <style>{STYLE}</style>\n<h1>Zabra beside ZooKeeper</h1>\n{headline}\n<h2>Figures</h2>\n\
         <p>Medians of alternating runs, ± half their range. The ratio is to tuned ZooKeeper.</p>\n\
         <table>\n{figures}</table>\n{errors}<h2>Charts</h2>\n{charts}\n\
         <h2>Machine and settings</h2>\n<table>\n{facts}</table>\n"
    ))
}

fn line(class: &str, tag: &str, cells: &[impl AsRef<str>]) -> String {
    let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell.as_ref())));
    format!("<tr class=\"{class}\">{}</tr>\n", cells.collect::<String>())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Row, Sample};
    use crate::workload;

    #[test]
    fn a_page_charts_what_was_measured_and_keeps_text_as_text() {
        let read = &workload::select(&["read".into()]).unwrap()[0];
        let samples = [vec![Sample::plain(3e6)], vec![Sample::plain(3e5)], Vec::new()];
        let rows = vec![Row::new(read, samples, vec!["<b>".into()])];
        let page = page(&Report { facts: Vec::new(), rows }).unwrap();
        assert_eq!(page.matches("<svg").count(), 2);
        assert!(page.contains("<td>10.0x</td><td>15x: short</td>") && page.contains("&lt;b>"));
    }
}
