//! Transactions, nodes and sessions as fields. Passwords, and hashes of them, are left out.

use zabra_engine::access;
use zabra_engine::state::Session;
use zabra_engine::tree::{Lifetime, Meta};
use zabra_engine::txn::{Change, Header, Txn};
use zabra_proto::{Acl, Identity, SessionId, Zxid};

use super::value::{Fields, Value, bytes, number, word};

pub fn transaction(txn: &Txn) -> Fields {
    let Header { zxid, time, session, xid, .. } = txn.header;
    stamped(zxid, time, session, xid, txn.changes().map_while(Result::ok))
}

pub fn zookeeper_transaction(txn: &zabra_zookeeper::Txn) -> Fields {
    stamped(txn.zxid, txn.time, txn.session, txn.xid, txn.changes.iter().copied())
}

fn stamped<'a>(
    zxid: Zxid,
    ms: i64,
    session: SessionId,
    xid: i32,
    changes: impl Iterator<Item = Change<'a>>,
) -> Fields {
    let mut fields = vec![
        ("zxid", word(zxid)),
        ("time", time(ms)),
        ("session", word(session)),
        ("xid", number(xid)),
    ];
    let mut changes = changes.peekable();
    let first = changes.next();
    fields.extend(first.map_or_else(|| vec![("op", word("unreadable"))], change));
    if first == Some(Change::Multi) || changes.peek().is_some() {
        fields.push(("ops", Value::List(changes.map(change).map(Value::Record).collect())));
    }
    fields
}

fn change(change: Change) -> Fields {
    let op = |name| ("op", word(name));
    let on = |name, path: &[u8], rest: Fields| {
        [op(name), ("path", bytes(path))].into_iter().chain(rest).collect()
    };
    let version = |version: i32| ("version", number(version));
    let failure = |error| ("error", word(format_args!("{error:?}")));
    match change {
        Change::NewEpoch { ensemble: _, config } => vec![op("newEpoch"), ("config", bytes(config))],
        Change::OpenSession { timeout_ms, password: _ } => {
            vec![op("openSession"), ("timeoutMs", number(timeout_ms))]
        }
        Change::UpgradeSession { timeout_ms, password: _ } => {
            vec![op("upgradeSession"), ("timeoutMs", number(timeout_ms))]
        }
        Change::Reconfig { config } => vec![op("reconfig"), ("config", bytes(config))],
        Change::ResumeSession { timeout_ms } => {
            vec![op("resumeSession"), ("timeoutMs", number(timeout_ms))]
        }
        Change::CloseSession => vec![op("closeSession")],
        Change::Create { path, data: value, acl: stored, owner, .. } => {
            on("create", path, vec![lifetime(Lifetime::decode(owner)), acl(stored), data(value)])
        }
        Change::Delete { path } => on("delete", path, Vec::new()),
        Change::SetData { path, data: value, version: new } => {
            on("setData", path, vec![version(new), data(value)])
        }
        Change::SetAcl { path, acl: stored, version: new } => {
            on("setAcl", path, vec![version(new), acl(stored)])
        }
        Change::Check { path, version: expected } => on("check", path, vec![version(expected)]),
        Change::Multi => vec![op("multi")],
        Change::Failed { error } => vec![op("failed"), failure(error)],
        Change::FailedMulti { failed_at, error, .. } => {
            vec![op("failedMulti"), ("failedAt", number(failed_at)), failure(error)]
        }
    }
}

/// A snapshot of ZooKeeper's may lack a node's ACL, which is then in the log.
pub fn node(path: &[u8], meta: Meta, value: Option<&[u8]>, stored_acl: Option<&[u8]>) -> Fields {
    let stat = meta.stat();
    vec![
        ("path", bytes(path)),
        ("czxid", word(stat.czxid)),
        ("mzxid", word(stat.mzxid)),
        ("pzxid", word(stat.pzxid)),
        ("ctime", time(stat.ctime)),
        ("mtime", time(stat.mtime)),
        ("version", number(stat.version)),
        ("cversion", number(stat.cversion)),
        ("aversion", number(stat.aversion)),
        ("children", number(stat.num_children)),
        lifetime(meta.lifetime()),
        stored_acl.map_or(("acl", Value::Null), acl),
        data(value),
    ]
}

pub fn session(session: Session) -> Fields {
    vec![("id", word(session.id)), ("timeoutMs", number(session.timeout_ms))]
}

fn time(ms: i64) -> Value {
    jiff::Timestamp::from_millisecond(ms).map_or(number(ms), |time| word(format_args!("{time:.3}")))
}

fn data(data: Option<&[u8]>) -> (&'static str, Value) {
    ("data", data.map_or(Value::Null, bytes))
}

fn lifetime(lifetime: Lifetime) -> (&'static str, Value) {
    let text = match lifetime {
        Lifetime::Persistent => "persistent".into(),
        Lifetime::Session(session) => format!("session:{session}"),
        Lifetime::Container => "container".into(),
        Lifetime::Ttl { millis } => format!("ttl:{millis}"),
    };
    ("lifetime", Value::Word(text))
}

fn acl(stored: &[u8]) -> (&'static str, Value) {
    let entry = |Acl { perms, who: Identity { scheme, id } }: Acl| {
        let user = id.split(|&byte| byte == b':').next().filter(|_| scheme == b"digest");
        let id = user.map_or(id.to_vec(), |user| [user, b":x"].concat());
        let granted = b"rwcda".iter().zip(0..).filter(|(_, bit)| perms >> bit & 1 == 1);
        let letters: Vec<u8> = granted.map(|(&letter, _)| letter).collect();
        bytes([scheme, &id, &letters].join(&b':'))
    };
    ("acl", Value::List(access::entries(stored).iter().map(entry).collect()))
}
