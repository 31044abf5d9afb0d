//! The charts, as SVG. Each is `None` if no row has figures for it.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::row::{Row, Side, TIMELINE_STEP, Unit};
use crate::compare::Product;
use crate::table;
use crate::workload::{Group, Kind};

const WIDTH: u32 = 860;
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);
const PRODUCTS: [(Product, &str, RGBColor); 3] = [
    (Product::Zabra, "Zabra", RGBColor(0x0b, 0x72, 0x85)),
    (Product::Stock, "ZooKeeper, tuned", RGBColor(0xe8, 0x86, 0x2e)),
    (Product::Untuned, "ZooKeeper at its defaults", RGBColor(0xad, 0xb5, 0xbd)),
];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// A label, and for each product that has one, the length of its bar and what it says.
type Bars = (String, [Option<(f64, String)>; 3]);

/// How many times better than tuned stock Zabra is, on the rows that have a target.
pub fn headline(rows: &[Row]) -> Result<Option<String>> {
    let shown = rows.iter().filter(|row| row.target.is_some() && row.group != Group::Failover);
    let bars = shown.filter_map(|row| {
        let (ratio, zabra) = (row.ratio?.median, row.zabra.as_ref()?.spread.median);
        let text = format!("{}x  ({})", table::number(ratio), row.unit.format(zabra));
        Some((row.workload.clone(), [Some((ratio, text)), None, None]))
    });
    bar_chart("Times better than tuned ZooKeeper, with Zabra's own figure", bars.collect())
}

/// Each workload has its own scale, since the rates lie far apart.
pub fn throughput(rows: &[Row]) -> Result<Option<String>> {
    let bars = rows.iter().filter(|row| row.unit == Unit::PerSecond).map(|row| {
        let rates = Product::ALL.map(|product| Some(row.side(product)?.spread.median));
        let best = rates.into_iter().flatten().fold(0.0, f64::max);
        (row.workload.clone(), rates.map(|rate| Some((rate? / best, table::rate(rate?)))))
    });
    bar_chart("Throughput, each workload on its own scale", bars.collect())
}

pub fn percentiles(row: &Row) -> Result<Option<String>> {
    const NAMES: [&str; 5] = ["p50", "p90", "p99", "p99.9", "max"];
    let points = |side: &Side| {
        let latency = side.typical().load.as_ref()?.latency_us;
        let values = [latency.p50, latency.p90, latency.p99, latency.p999, latency.max];
        Some((0..).map(f64::from).zip(values).collect())
    };
    let lines = Product::ALL.map(|product| row.side(product).and_then(points).unwrap_or_default());
    let name =
        |x: &f64| NAMES.get(*x as usize).filter(|_| x.fract() == 0.0).unwrap_or(&"").to_string();
    line_chart(&format!("Latency percentiles: {}", row.workload), lines, &name, table::microseconds)
}

pub fn latency_against_load(rows: &[Row]) -> Result<Option<String>> {
    let line = |product| {
        let offers = rows.iter().filter(|row| row.group == Group::Tails);
        offers
            .filter_map(|row| Some((row.offered? as f64, row.side(product)?.spread.median)))
            .collect()
    };
    let lines = Product::ALL.map(line);
    line_chart(
        "p99 of mix-70 against the offered load",
        lines,
        &|x| table::rate(*x),
        table::microseconds,
    )
}

pub fn failover(row: &Row) -> Result<Option<String>> {
    let step = TIMELINE_STEP.as_secs_f64();
    // The scale has no zero, so a stall is drawn at one write a second.
    let point = |&(at, writes): &(f64, u32)| (at, (f64::from(writes) / step).max(1.0));
    let points = |side: &Side| side.typical().timeline.iter().map(point).collect();
    let lines = Product::ALL.map(|product| row.side(product).map(points).unwrap_or_default());
    let title = format!("Writes around the leader's loss at 0 s: {}", row.workload);
    line_chart(&title, lines, &|x| format!("{} s", (x * 10.0).round() / 10.0 + 0.0), table::rate)
}

pub fn has_percentiles(row: &Row) -> bool {
    matches!(row.kind, Kind::Latency(..))
        || (matches!(row.kind, Kind::Tail(_)) && row.target.is_some())
}

fn font(size: u32, anchor: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK).pos(Pos::new(anchor, VPos::Center))
}

/// Draws under a title, and a legend of the products that are `shown`, if they are several.
fn render(
    title: &str,
    height: u32,
    shown: [bool; 3],
    draw: impl FnOnce(&Canvas) -> Result<()>,
) -> Result<Option<String>> {
    let products: Vec<_> = PRODUCTS.iter().zip(shown).filter(|(_, is_shown)| *is_shown).collect();
    let (mut svg, top) = (String::new(), if products.len() > 1 { 64 } else { 44 });
    {
        let canvas = SVGBackend::with_string(&mut svg, (WIDTH, top + height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        canvas.draw(&Text::new(title, (16, 22), font(20, HPos::Left)))?;
        for (place, ((_, name, colour), _)) in (0..).zip(&products).filter(|_| products.len() > 1) {
            let left = 16 + 170 * place;
            canvas.draw(&Rectangle::new([(left, 42), (left + 12, 54)], colour.filled()))?;
            canvas.draw(&Text::new(*name, (left + 18, 48), font(15, HPos::Left)))?;
        }
        if !products.is_empty() {
            draw(&canvas.margin(top, 0, 0, 0))?;
        }
        canvas.present()?;
    }
    Ok((!products.is_empty()).then_some(svg))
}

fn bar_chart(title: &str, rows: Vec<Bars>) -> Result<Option<String>> {
    const LEFT: i32 = 200;
    const LONGEST: f64 = 510.0;
    const BAR: i32 = 15;
    const GAP: i32 = 7;
    let shown = [0, 1, 2].map(|index| rows.iter().any(|(_, bars)| bars[index].is_some()));
    let all = || rows.iter().flat_map(|(_, bars)| bars.iter().flatten());
    let most = all().map(|(length, _)| *length).fold(0.0, f64::max);
    let height = all().count() as i32 * BAR + (rows.len() as i32 + 1) * GAP;
    render(title, height as u32, shown, |canvas| {
        let mut top = 0;
        for (label, bars) in &rows {
            canvas.draw(&Text::new(&**label, (LEFT - 10, top + BAR / 2), font(15, HPos::Right)))?;
            for (bar, (.., colour)) in bars.iter().zip(PRODUCTS) {
                let Some((length, text)) = bar else { continue };
                let end = LEFT + (length / most * LONGEST) as i32;
                canvas
                    .draw(&Rectangle::new([(LEFT, top), (end, top + BAR - 2)], colour.filled()))?;
                canvas.draw(&Text::new(&**text, (end + 6, top + BAR / 2), font(14, HPos::Left)))?;
                top += BAR;
            }
            top += GAP;
        }
        Ok(())
    })
}

/// The upright scale is logarithmic.
fn line_chart(
    title: &str,
    lines: [Vec<(f64, f64)>; 3],
    x_label: &dyn Fn(&f64) -> String,
    y_label: fn(f64) -> String,
) -> Result<Option<String>> {
    let span = |of: fn(&(f64, f64)) -> f64| {
        let values = || lines.iter().flatten().map(of);
        (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max))
    };
    let ((left, right), (low, high)) = (span(|point| point.0), span(|point| point.1));
    render(title, 280, lines.each_ref().map(|line| line.len() > 1), |canvas| {
        let decades = 10f64.powf(low.log10().floor())..10f64.powf(high.log10().floor() + 1.0);
        let mut chart = ChartBuilder::on(canvas);
        chart.margin(10).margin_right(40).x_label_area_size(28).y_label_area_size(72);
        let mut chart = chart.build_cartesian_2d(left..right, decades.log_scale())?;
        let y_label = |y: &f64| y_label(*y);
        let mut mesh = chart.configure_mesh();
        mesh.bold_line_style(GRID).max_light_lines(0).y_labels(6).label_style(("sans-serif", 15));
        mesh.x_label_formatter(x_label).y_label_formatter(&y_label).draw()?;
        for (line, (.., colour)) in lines.iter().zip(PRODUCTS).rev() {
            let dots = if line.len() < 10 { 3 } else { 0 };
            let style = colour.filled().stroke_width(2);
            chart.draw_series(LineSeries::new(line.iter().copied(), style).point_size(dots))?;
        }
        Ok(())
    })
}
