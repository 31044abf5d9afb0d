//! Valid requests of every kind, and the files that they leave.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use zabra_proto::jute::List;
use zabra_proto::{
    Create, CreateMode, Multi, OPEN_ACL, Op, OpCode, READ_ONLY_ACL, Read, ReadOp, Request,
    SetWatches, Write, Zxid,
};
use zabra_zab::Input;

use crate::MemoryDisk;
use crate::member::Member;

/// Whole frames, which their users pick by position: twelve writes, of which the first nine are
/// creates, then thirteen reads, two multis, a sync, an auth and the session's close.
pub static REQUESTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (mut writes, mut reads, mut paths) = Default::default();
    let (path, quota): (&[u8], &[u8]) = (b"/a", b"/zookeeper/quota/a/zookeeper_limits");
    let special = |opcode, path, mode: CreateMode, ttl_ms| {
        Op::Create(Create { opcode, path, data: None, acl: OPEN_ACL, flags: mode as i32, ttl_ms })
    };
    let set = Op::SetData { path, data: Some(b"two"), version: -1 };
    let ops = [
        Op::create(path, b"one", CreateMode::Persistent),
        Op::create(b"/a/e", b"", CreateMode::Ephemeral),
        Op::create(b"/a/s", b"", CreateMode::EphemeralSequential),
        special(OpCode::CreateContainer, b"/c", CreateMode::Container, -1),
        special(OpCode::Create2, b"/c/d", CreateMode::Persistent, -1),
        special(OpCode::CreateTtl, b"/t", CreateMode::Ttl, 2000),
        Op::create(b"/zookeeper/quota/a", b"", CreateMode::Persistent),
        Op::create(quota, b"countHardLimit=5,bytes=9", CreateMode::Persistent),
        Op::create(
            b"/zookeeper/quota/a/zookeeper_stats",
            b"count=0,bytes=0",
            CreateMode::Persistent,
        ),
        set,
        Op::SetAcl { path: b"/a/e", acl: READ_ONLY_ACL, version: -1 },
        Op::Delete { path: b"/c/d", version: 0 },
    ];
    let together = Multi::build(&mut writes, [Op::Check { path, version: 1 }, set]);
    let (data, watch) = (List::build(&mut paths, [path]), true);
    let (since, lasting) = (Zxid::ZERO, Some([data; 2]));
    let both = [OpCode::GetData, OpCode::GetChildren].map(|opcode| ReadOp { opcode, path });
    let looks = [
        Read::Exists { path, watch },
        Read::GetData { path, watch },
        Read::GetChildren { path, watch, with_stat: true },
        Read::GetAcl { path },
        Read::GetAllChildrenNumber { path: b"/" },
        Read::GetEphemerals { prefix: path },
        Read::Multi(Multi::build(&mut reads, both)),
        Read::SetWatches(SetWatches { since, data, exist: data, child: data, lasting }),
        Read::AddWatch { path: b"/", mode: 1 },
        Read::CheckWatches { path, kind: 3 },
        Read::RemoveWatches { path, kind: 3 },
        Read::WhoAmI,
        Read::Ping,
    ];
    let others = [
        Request::Write(Write::Multi(together)),
        Request::Write(Write::Multi(together)),
        Request::Sync { path: Some(path) },
        Request::Auth { scheme: b"digest", credentials: b"me:secret" },
        Request::Write(Write::CloseSession),
    ];
    let all = ops.map(Write::One).map(Request::Write).into_iter().chain(looks.map(Request::Read));
    let encode = |(request, xid): (Request, i32)| {
        let mut frame = Vec::new();
        request.encode(xid, &mut frame);
        frame
    };
    all.chain(others).zip(1..).map(encode).collect()
});

/// The directories of a standalone server that has run twice, and stopped cleanly.
pub struct Sample {
    pub files: BTreeMap<String, Bytes>,
    /// The digest after each batch.
    pub digests: BTreeMap<Zxid, u64>,
}

impl Sample {
    pub fn get() -> &'static Sample {
        static SAMPLE: LazyLock<Sample> = LazyLock::new(Sample::make);
        &SAMPLE
    }

    fn make() -> Sample {
        let (disk, mut digests) = (MemoryDisk::default(), BTreeMap::new());
        let mut note = |member: &Member| {
            let state = member.replica.state();
            digests.insert(state.zxid(), state.digest());
        };
        for runs in [[0..5, 5..12], [25..27, 29..30]] {
            let mut member = Member::start(&disk, 1, 1).expect("nothing is damaged");
            note(&member);
            let client = member.open_session();
            note(&member);
            for requests in runs {
                member.exchange(client, &REQUESTS[requests].concat());
                note(&member);
                member.pass(Duration::from_millis(150));
            }
            member.step(Some(Input::Stop));
            assert!(matches!(member.exit, Some(Ok(()))), "the log is not sealed");
        }
        Sample { files: disk.files(), digests }
    }
}
