//! What a reader of the figures needs to know about where they come from.

use std::fs;
use std::process::Command;

use super::lab::Lab;
use super::limits::Limits;
use super::settings;
use crate::table;

/// Labels and their text.
pub fn describe(lab: &Lab, limits: Limits) -> Vec<(String, String)> {
    let cpu = field("/proc/cpuinfo", "model name");
    let cpus = lab.cpus.len();
    let [round_trip, flush] = [limits.round_trip_us, limits.flush_us].map(table::microseconds);
    let bandwidth = table::number(limits.flushed_bytes_per_second / 1e6);
    let mut facts = vec![
        ("CPUs", format!("{cpus} × {cpu}; a lone server has CPU {}", lab.cpus[0])),
        ("Memory", field("/proc/meminfo", "MemTotal")),
        ("Kernel", rustix::system::uname().release().to_string_lossy().into()),
        ("Loopback", format!("{round_trip} for a round trip")),
        ("Disk", format!("{flush} for a flush, and {bandwidth} MB/s")),
        ("Zabra", first_line(Command::new(&lab.zabra).arg("--version"))),
        ("Java", first_line(Command::new("java").arg("--version"))),
        ("ZooKeeper", lab.stock_jar()),
        (
            "Command",
            std::env::args().skip(1).fold("zabra-bench".into(), |line, word| line + " " + &word),
        ),
    ];
    facts.extend(settings::describe());
    facts.retain(|(_, text)| !text.is_empty());
    facts.into_iter().map(|(label, text)| (label.into(), text)).collect()
}

fn field(file: &str, name: &str) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    value.map(|(_, value)| value.trim().into()).unwrap_or_default()
}

fn first_line(command: &mut Command) -> String {
    let output = command.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).lines().next().unwrap_or_default().into()
}
