//! `zabra doctor`: checks a configuration and the host, and changes nothing.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use zabra_config::Config;
use zabra_tls::Endpoint;
use zabra_tuning::doctor::{Finding, Needs, Report, Verdict, examine};

use crate::serve::{BAD_CONFIG, load};

#[derive(clap::Args)]
pub struct Args {
    /// The server's zoo.cfg. Without one: what `zabra serve` uses without one
    config: Option<PathBuf>,
    /// Only list the settings, from the file, the environment and the defaults
    #[arg(long)]
    settings: bool,
}

pub fn run(args: Args) -> ExitCode {
    let config = match load(args.config.as_deref()) {
        Ok(config) => config,
        Err(problem) => {
            eprintln!("error: {problem}");
            return ExitCode::from(BAD_CONFIG);
        }
    };
    if args.settings {
        config.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let settings = config.origin.properties.iter();
        print(settings.map(|(key, value)| format!("{key}={value}\n")).collect());
        return ExitCode::SUCCESS;
    }
    let mut report = examine(&Needs {
        data_dir: &config.data_dir,
        log_dir: &config.data_log_dir,
        cores: &config.cores,
        max_connections: config.max_connections,
    });
    report.findings.splice(..0, review(&config));
    print(text(&report, &config));
    let fails = report.findings.iter().any(|finding| finding.verdict == Verdict::Failure);
    if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// A reader that leaves early, such as `head`, changes nothing about the verdict.
fn print(text: String) {
    _ = std::io::stdout().write_all(text.as_bytes());
}

fn review(config: &Config) -> Vec<Finding> {
    const TOPIC: &str = "config";
    let mut findings = vec![quorum(config)];
    if !config.ignored_keys.is_empty() {
        let keys = config.ignored_keys.join(", ");
        findings.push(Finding::fine(TOPIC, format!("without effect here: {keys}")));
    }
    findings.extend(config.warnings.iter().map(|warning| Finding::advice(TOPIC, warning)));
    if config.purge_interval.is_none() {
        let text = "old logs are never removed, so the disk will fill. Remove \
                    autopurge.purgeInterval=0.";
        findings.push(Finding::advice(TOPIC, text));
    }
    if config.skip_acl {
        let text = "with skipACL=yes, every client may read and change every node.";
        findings.push(Finding::advice(TOPIC, text));
    }
    for settings in config.tls.clients.iter().chain(&config.tls.quorum).chain(&config.tls.admin) {
        findings.push(match Endpoint::server(settings) {
            Ok(_) => Finding::fine("TLS", format!("the stores of {}* open", settings.prefix)),
            Err(problem) => Finding::failure("TLS", problem),
        });
    }
    // Members and the admin server have the same stores.
    findings.dedup_by(|one, other| one.text == other.text);
    findings.extend(zabra_net::login_acceptor(config).transpose().map(|found| match found {
        Ok(logins) => Finding::fine("SASL", format!("clients log in with {}", logins.mechanism())),
        Err(problem) => Finding::failure("SASL", problem),
    }));
    findings
}

fn quorum(config: &Config) -> Finding {
    let Some(ensemble) = &config.ensemble else { return Finding::fine("quorum", "standalone") };
    let voters = ensemble.membership.voters().count();
    let seen = format!("server.{} of an ensemble with {voters} voting", config.my_id);
    let has_groups = config.origin.properties.keys().any(|key| key.starts_with("group."));
    if voters % 2 == 1 || has_groups {
        return Finding::fine("quorum", seen);
    }
    let trouble = format!("That survives no more failures than {} would", voters - 1);
    Finding::advice("quorum", format!("{seen}. {trouble}: add a voter."))
}

fn text(report: &Report, config: &Config) -> String {
    let line = |Finding { verdict, topic, text }: &Finding| {
        let verdict = match verdict {
            Verdict::Fine => "ok",
            Verdict::Advice => "advice",
            Verdict::Failure => "FAILS",
        };
        format!("{verdict:7} {topic:11} {text}\n")
    };
    let cores = match &report.cores {
        Some(cores) if *cores == config.cores => "The cores.* lines suit this host.\n".into(),
        Some(cores) => format!("If the server has this host to itself, put in zoo.cfg:\n\n{cores}"),
        None => "Leave the cores.* keys unset: pinning needs four CPUs and no quota.\n".into(),
    };
    report.findings.iter().map(line).collect::<String>() + "\n" + &cores
}
