//! The rows as tables.

use super::row::{Row, Side};
use crate::compare::Product;
use crate::table;

pub(super) const HEADINGS: [&str; 7] = [
    "Workload",
    "Zabra",
    "Stock tuned",
    "Stock at its defaults",
    "Machine's limit",
    "Ratio",
    "Target",
];

impl Row {
    pub(super) fn cells(&self) -> [String; 7] {
        let absent = if self.errors.is_empty() { "" } else { "-" };
        let [zabra, stock, untuned] = Product::ALL
            .map(|product| self.side(product).map_or(absent.into(), |side| side.figure(self.unit)));
        let limit = self.limit.map(|limit| self.unit.format(limit)).unwrap_or_default();
        let ratio = self.ratio.map(|ratio| table::number(ratio.median) + "x").unwrap_or_default();
        let verdict = if self.is_short() { ": short" } else { "" };
        let target = self.target.map(|target| format!("{target}x{verdict}")).unwrap_or_default();
        [self.workload.clone(), zabra, stock, untuned, limit, ratio, target]
    }

    /// Zabra's figure and stock's, in one cell.
    fn both(&self, figure: impl Fn(&Side) -> Option<String>) -> String {
        let sides = [&self.zabra, &self.stock].into_iter().flatten();
        sides.filter_map(figure).collect::<Vec<_>>().join(" / ")
    }

    fn all_cells(&self) -> [String; 12] {
        let range = self.ratio.filter(|ratio| ratio.min < ratio.max);
        let range = range.map(|ratio| [ratio.min, ratio.max].map(table::number).join(" to "));
        let more = [
            range.unwrap_or_default(),
            self.both(|side| side.cpu(|load| load.server_cpu)),
            self.both(|side| side.cpu(|load| Some(load.generator_cpu))),
            self.both(|side| side.elections().filter(|_| self.group.members() > 1)),
            self.both(Side::disconnected),
        ];
        [&self.cells()[..], &more].concat().try_into().expect("seven and five")
    }
}

pub fn text(rows: &[Row]) -> String {
    let headings = [
        "workload",
        "zabra",
        "stock",
        "untuned",
        "limit",
        "ratio",
        "target",
        "range",
        "server CPU",
        "generator CPU",
        "elections",
        "disconnected",
    ];
    let cells: Vec<_> = rows.iter().map(Row::all_cells).collect();
    let errors = rows.iter().flat_map(|row| &row.errors).map(|error| format!("failed: {error}\n"));
    table::render(headings, &cells) + &errors.collect::<String>()
}

pub fn markdown(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let [name, figures @ ..] = row.cells();
        format!("| `{name}` | {} |\n", figures.join(" | "))
    };
    let lines: String = rows.iter().map(line).collect();
    format!("| {} |\n|---{}|\n{lines}", HEADINGS.join(" | "), "|---:".repeat(HEADINGS.len() - 1))
}
