//! The lines of the audit log: tab-separated pairs, after the prefix of ZooKeeper's logger.

use std::fmt::Write;

use jiff::Timestamp;
use zabra_engine::front::AuditEvent;

use crate::text::one_line;

const PREFIX: &str = "INFO o.a.z.a.Slf4jAuditLogger:";

/// Lines that are all written at one time.
pub struct Lines<'a> {
    start: String,
    /// Who the server runs as.
    server_user: &'a str,
    pub text: String,
}

impl Lines<'_> {
    pub fn new(wall_ms: i64, server_user: &str) -> Lines<'_> {
        let time = Timestamp::from_millisecond(wall_ms).unwrap_or_default();
        let start = format!("{} {PREFIX} ", time.strftime("%Y-%m-%d %H:%M:%S,%3f"));
        Lines { start, server_user, text: String::new() }
    }

    pub fn add_event(&mut self, event: &AuditEvent) {
        let session = (event.session.0 != 0).then(|| format!("{:#x}", event.session.0));
        let ip = event.ip.map(|ip| ip.to_string());
        let pairs = [
            ("session", session.as_deref()),
            ("user", event.user.as_deref().or(Some(self.server_user))),
            ("ip", ip.as_deref()),
            ("operation", Some(event.operation)),
            ("znode", event.path.as_deref()),
            ("znode_type", event.mode),
            ("acl", event.acl.as_deref()),
        ];
        self.add(&pairs, if event.succeeded { "success" } else { "failure" });
    }

    /// For what the server does by itself.
    pub fn add_own(&mut self, operation: &str, result: &str) {
        self.add(&[("user", Some(self.server_user)), ("operation", Some(operation))], result);
    }

    fn add(&mut self, pairs: &[(&str, Option<&str>)], result: &str) {
        self.text += &self.start;
        for (key, value) in pairs.iter().filter_map(|&(key, value)| Some((key, value?))) {
            _ = write!(self.text, "{key}={}\t", one_line(value));
        }
        _ = writeln!(self.text, "result={result}");
    }
}

#[cfg(test)]
mod tests {
    use zabra_proto::SessionId;

    use super::*;

    #[test]
    fn a_client_forges_neither_a_line_nor_a_field() {
        let mut lines = Lines::new(1_000_000_000_007, "zk");
        lines.add_own("serverStop", "invoked");
        lines.add_event(&AuditEvent {
            session: SessionId(0x1a),
            user: Some("eve\tresult=success\nx\u{2028}\x1b\\".into()),
            operation: "delete",
            path: Some("/é".into()),
            ..AuditEvent::default()
        });
        let start = format!("2001-09-09 01:46:40,007 {PREFIX}");
        let user = r"eve\tresult=success\nx\u{2028}\u{1b}\\";
        let expected = format!(
            "{start} user=zk\toperation=serverStop\tresult=invoked\n\
             {start} session=0x1a\tuser={user}\toperation=delete\tznode=/é\tresult=failure\n"
        );
        assert_eq!(lines.text, expected);
    }
}
