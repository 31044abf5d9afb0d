//! `zabra status`: a table of members, Zabra's or ZooKeeper's.

use std::io::Write;
use std::net::Ipv6Addr;
use std::process::ExitCode;
use std::time::Duration;

use zabra_proto::Zxid;

use crate::srvr::{self, Answer, Report};

const HEADER: Row<&str> = ["SERVER", "ROLE", "ZXID", "LAG", "NODES", "CONNECTIONS", "HEALTH"];
const MAX_CELL: usize = 120;

type Row<T = String> = [T; 7];

#[derive(clap::Args)]
pub struct Args {
    /// A connect string, such as zk1:2181,zk2:2181,zk3:2181
    #[arg(value_parser = parse_hosts)]
    hosts: Hosts,
    /// How long to wait for the answers, in milliseconds
    #[arg(long, default_value_t = 3000, value_name = "MS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// Distinct addresses, each with a port.
#[derive(Clone, Debug, PartialEq)]
struct Hosts(Vec<String>);

pub fn run(Args { hosts: Hosts(hosts), timeout }: Args) -> ExitCode {
    let answers = srvr::ask_all(&hosts, Duration::from_millis(timeout.into()));
    let rows = hosts.iter().zip(&answers).map(|(host, answer)| row(host, answer, &answers));
    // A reader that leaves early, such as `head`, changes nothing about the servers' health.
    _ = std::io::stdout().write_all(table(rows).as_bytes());
    let healthy = answers.iter().all(|answer| trouble(answer, &answers).is_none());
    if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn parse_hosts(connect_string: &str) -> Result<Hosts, String> {
    let (list, _chroot) = connect_string.split_once('/').unwrap_or((connect_string, ""));
    let mut hosts = Vec::new();
    for host in list.split(',').map(str::trim).filter(|host| !host.is_empty()) {
        let host = match host.rsplit_once(':') {
            _ if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:2181"),
            Some((_, port)) if port.parse::<u16>().is_ok() => host.into(),
            Some(_) if !host.ends_with(']') => return Err(format!("{host} is not HOST:PORT")),
            _ => format!("{host}:2181"),
        };
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    if hosts.is_empty() { Err("it names no host".into()) } else { Ok(Hosts(hosts)) }
}

fn row(host: &str, answer: &Answer, all: &[Answer]) -> Row {
    let health = trouble(answer, all).unwrap_or("ok");
    let Ok(report) = answer else {
        return [host, "-", "-", "-", "-", "-", health].map(String::from);
    };
    let lag = lag(report, all).map_or("-".into(), |lag| lag.to_string());
    let Report { mode, zxid, nodes, connections } = report;
    [host, mode, &zxid.to_string(), &lag, nodes, connections, health].map(String::from)
}

fn leaders(all: &[Answer]) -> impl Iterator<Item = Zxid> {
    all.iter().flatten().filter(|report| report.mode == "leader").map(|report| report.zxid)
}

/// Transactions behind the leader. The members answer at slightly different times, so under load
/// this is an estimate.
fn lag(report: &Report, all: &[Answer]) -> Option<u64> {
    let leader = leaders(all).max()?;
    // A member that serves has all of the earlier epochs, even if its zxid is still from one.
    let position = report.zxid.max(Zxid::new(leader.epoch(), 0));
    let follows = matches!(report.mode.as_str(), "follower" | "observer");
    (follows || report.zxid == leader).then(|| leader.0.saturating_sub(position.0))
}

fn trouble<'a>(answer: &'a Answer, all: &[Answer]) -> Option<&'a str> {
    let report = match answer {
        Ok(report) => report,
        Err(reason) => return Some(reason),
    };
    let superseded = all.iter().flatten().any(|other| other.zxid.epoch() > report.zxid.epoch());
    match report.mode.as_str() {
        "leader" if superseded => Some("deposed: another member is in a later epoch"),
        "leader" if leaders(all).count() > 1 => Some("not the only leader"),
        "standalone" if all.len() > 1 => Some("in no ensemble: check its server.N lines"),
        "leader" | "follower" | "observer" | "standalone" => None,
        "read-only" => Some("without a quorum"),
        _ => Some("unknown role"),
    }
}

fn table(rows: impl Iterator<Item = Row>) -> String {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<Row> = [HEADER.map(String::from)].into_iter().chain(rows).collect();
    let widths: Row<usize> =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &Row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Whatever a server sends must not steer the terminal.
fn printable(text: &str) -> String {
    let safe = |c: char| if c == ' ' || c.is_ascii_graphic() { c } else { '?' };
    text.chars().take(MAX_CELL).map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(mode: &str, epoch: u32, counter: u32) -> Answer {
        Ok(Report { mode: mode.into(), zxid: Zxid::new(epoch, counter), ..Report::default() })
    }

    #[test]
    fn a_connect_string_may_omit_ports_and_carry_a_chroot() {
        let expected = ["a:2181", "b:1", "[::1]:2181", "[::2]:2181", "[::1]:2"].map(String::from);
        assert_eq!(parse_hosts("a, b:1,[::1],::2,[::1]:2,a:2181/app"), Ok(Hosts(expected.into())));
        assert!(parse_hosts("a:port").is_err() && parse_hosts(",").is_err());
    }

    #[test]
    fn lag_counts_transactions_within_the_leaders_epoch() {
        let all = [
            member("leader", 2, 10),
            member("follower", 2, 7),
            member("follower", 2, 11),
            member("observer", 1, 500),
        ];
        let lags: Vec<_> = all.iter().flatten().map(|report| lag(report, &all)).collect();
        assert_eq!(lags, [0, 3, 0, 10].map(Some));
        assert!(all.iter().all(|answer| trouble(answer, &all).is_none()));
    }

    #[test]
    fn members_that_do_not_belong_together_are_unhealthy() {
        for (all, reason) in [
            ([member("leader", 1, 9), member("follower", 2, 0)], "deposed"),
            ([member("leader", 1, 9), member("leader", 1, 3)], "not the only leader"),
            ([member("standalone", 0, 9), member("standalone", 0, 3)], "in no ensemble"),
            ([member("read-only", 1, 9), Err("down".into())], "without a quorum"),
        ] {
            assert!(trouble(&all[0], &all).is_some_and(|found| found.starts_with(reason)));
        }
    }
}
