//! The result of a comparison, as text, Markdown, JSON or a page with charts.

mod charts;
mod page;
mod row;
mod tables;

use serde::Serialize;

pub use charts::headline;
pub use page::page;
pub use row::{Row, Sample, TIMELINE_STEP};
pub use tables::{markdown, text};

#[derive(Serialize)]
pub struct Report {
    /// The machine, the versions and the settings, each with its label.
    pub facts: Vec<(String, String)>,
    pub rows: Vec<Row>,
}
