//! A miniature ZooKeeper, which makes random changes and writes its files as the real one does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use zabra_engine::state::State;
use zabra_proto::jute::Put;
use zabra_proto::{Acl, Identity, Zxid, path};

use crate::digest::Digest;
use crate::log::{END_OF_RECORD, MAGIC};
use crate::snapshot::{END, HEADER, StoredStat};
use crate::{Converted, Folders, Options, TakeoverError};

pub const TIMEOUT_MS: i32 = 4000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub data: Vec<u8>,
    pub acl: Vec<u8>,
    pub stat: StoredStat,
}

pub type Nodes = BTreeMap<Vec<u8>, Node>;
/// A transaction's type and body.
pub type Body = (i32, Vec<u8>);

pub struct Miniature {
    pub nodes: Nodes,
    pub sessions: BTreeSet<u64>,
    pub zxid: Zxid,
    pub writes_digests: bool,
    acls: Vec<Vec<u8>>,
    log: Option<(PathBuf, Vec<u8>)>,
    random: fastrand::Rng,
    dir: TempDir,
}

impl Miniature {
    pub fn new(seed: u64) -> Miniature {
        let fixed = [path::ROOT, b"/zookeeper", b"/zookeeper/quota"];
        Miniature {
            nodes: fixed.map(|path| (path.to_vec(), Node::default())).into(),
            sessions: BTreeSet::new(),
            zxid: Zxid::ZERO,
            writes_digests: true,
            acls: Vec::new(),
            log: None,
            random: fastrand::Rng::with_seed(seed),
            dir: tempfile::tempdir().unwrap(),
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Makes `count` transactions, on so few paths that each is often deleted and made again.
    pub fn work(&mut self, count: usize) {
        for _ in 0..count {
            self.zxid.0 += 1;
            let session = self.random.u64(1..4) << 56 | 7;
            let body = match self.random.u8(..12) {
                _ if self.sessions.insert(session) => (-10, Vec::new().put(TIMEOUT_MS).clone()),
                0 => self.close(session),
                1 => multi([(-1, vec![0; 4]), (2, Vec::new().put(&b"/a"[..]).clone())]),
                2 | 3 => multi([(); 3].map(|()| self.change(session, false))),
                _ => self.change(session, true),
            };
            self.append(session, body);
        }
    }

    fn change(&mut self, session: u64, may_set_acl: bool) -> Body {
        let (zxid, mut body) = (self.zxid.0, Vec::new());
        let depth = self.random.usize(1..4);
        let path: Vec<u8> = (0..depth).flat_map(|_| [b'/', self.random.u8(b'a'..b'c')]).collect();
        let parent = path::split(&path).unwrap().0;
        let (data, acl) = (zxid.to_string().into_bytes(), self.new_acl());
        let is_leaf = self.children(&path).is_empty();
        body.put(&path[..]);
        match (self.nodes.get_mut(&path), self.random.u8(..4)) {
            (Some(_), 0 | 1) if is_leaf => {
                self.delete(&path);
                (2, body)
            }
            (Some(node), 2) if may_set_acl => {
                body.extend_from_slice(&acl);
                (node.acl, node.stat.aversion) = (acl, node.stat.aversion + 1);
                (7, body.put(node.stat.aversion).clone())
            }
            (Some(Node { data: held, stat, .. }), _) => {
                (stat.version, stat.mzxid, stat.mtime) = (stat.version + 1, zxid, zxid as i64);
                body.put(&data[..]).put(stat.version);
                *held = data;
                (5, body)
            }
            (None, choice) => {
                let Some(Node { stat: stat @ StoredStat { owner: 0, .. }, .. }) =
                    self.nodes.get_mut(parent)
                else {
                    return (13, body.put(-1).clone());
                };
                (stat.cversion, stat.pzxid) = (stat.cversion + 1, zxid);
                body.put(&data[..]).extend_from_slice(&acl);
                body.put(choice == 0).put(stat.cversion);
                let (czxid, mzxid, pzxid, ctime, mtime) =
                    (zxid, zxid, zxid, zxid as i64, zxid as i64);
                let owner = if choice == 0 { session } else { 0 };
                let stat =
                    StoredStat { czxid, mzxid, pzxid, ctime, mtime, owner, ..Default::default() };
                self.nodes.insert(path, Node { data, acl, stat });
                (1, body)
            }
        }
    }

    fn new_acl(&mut self) -> Vec<u8> {
        let id = format!("10.0.0.{}", self.random.u8(..));
        let mut acl = Vec::new();
        acl.put(vec![Acl { perms: 31, who: Identity { scheme: b"ip", id: id.as_bytes() } }]);
        if !self.acls.contains(&acl) {
            self.acls.push(acl.clone());
        }
        acl
    }

    fn delete(&mut self, path: &[u8]) {
        self.nodes.remove(path);
        self.nodes.get_mut(path::split(path).unwrap().0).unwrap().stat.pzxid = self.zxid.0;
    }

    fn close(&mut self, session: u64) -> Body {
        self.sessions.remove(&session);
        let owned = self.nodes.iter().filter(|(_, node)| node.stat.owner == session);
        let paths: Vec<_> = owned.map(|(path, _)| path.clone()).collect();
        paths.iter().for_each(|path| self.delete(path));
        (-11, Vec::new().put(paths.iter().map(Vec::as_slice).collect::<Vec<_>>()).clone())
    }

    fn children(&self, parent: &[u8]) -> Vec<Vec<u8>> {
        let is_child = |path: &&Vec<u8>| path::lineage(path).nth(1) == Some(parent);
        self.nodes.keys().filter(is_child).cloned().collect()
    }

    fn put_digest(&self, out: &mut Vec<u8>) {
        let mut digest = Digest::default();
        self.nodes.iter().for_each(|(path, node)| digest.add(path, Some(&node.data), &node.stat));
        out.put(digest.recorded());
    }

    /// Logs a transaction at the current zxid.
    pub fn append(&mut self, session: u64, (kind, body): Body) {
        let mut payload = Vec::new();
        payload.put(session).put(0).put(self.zxid).put(self.zxid.0).put(kind).extend(body);
        if self.writes_digests {
            self.put_digest(&mut payload);
        }
        let file = self.file(&format!("log.{:x}", self.zxid.0));
        let (_, log) = self.log.get_or_insert_with(|| (file, [MAGIC, &HEADER[4..]].concat()));
        log.put(u64::from(simd_adler32::adler32(&&payload[..])))
            .put(&payload[..])
            .put(END_OF_RECORD);
    }

    /// Writes the log out, with its padding, and begins another.
    pub fn roll(&mut self) -> PathBuf {
        let (file, log) = self.log.take().unwrap();
        fs::write(&file, [log, vec![0; 512]].concat()).unwrap();
        file
    }

    /// Writes a snapshot, with up to `fuzz` transactions before each node.
    pub fn snapshot(&mut self, fuzz: usize) -> PathBuf {
        let (file, mut out) = (self.file(&format!("snapshot.{:x}", self.zxid.0)), HEADER.to_vec());
        out.put(self.sessions.len() as u32);
        self.sessions.iter().for_each(|&session| _ = out.put(session).put(TIMEOUT_MS));
        out.put(self.acls.len() as u32);
        self.acls.iter().zip(0i64..).for_each(|(acl, id)| out.put(id).extend_from_slice(acl));
        let mut due = vec![path::ROOT.to_vec()];
        while let Some(path) = due.pop() {
            let count = self.random.usize(..=fuzz);
            self.work(count);
            let Some(node) = self.nodes.get(&path) else { continue };
            let acl = self.acls.iter().position(|acl| *acl == node.acl).map_or(-1, |id| id as i64);
            out.put(if path == path::ROOT { &[] } else { &path[..] });
            out.put(&node.data[..]).put(acl).put(node.stat);
            due.extend(self.children(&path));
        }
        seal(out.put(END));
        if self.writes_digests {
            self.put_digest(out.put(self.zxid));
            seal(&mut out);
        }
        fs::write(&file, out).unwrap();
        file
    }

    pub fn convert(&self, options: Options) -> Result<Converted, TakeoverError> {
        Folders::list([(); 2].map(|()| self.dir.path().into()))?.convert(options)
    }

    /// Converts its files, and checks that they give what it has in memory.
    #[track_caller]
    pub fn assert_converts(&self, options: Options) -> State {
        let Converted { state, is_verified, .. } = self.convert(options).unwrap();
        assert_eq!((state.zxid(), is_verified), (self.zxid, self.writes_digests));
        let (tree, mut nodes) = (state.head(), Nodes::new());
        tree.walk(path::ROOT, |path, node| {
            assert_eq!(tree.descendants(path), tree.count_descendants(path));
            assert_eq!(node.meta.num_children as usize, tree.children(path).len());
            let (data, acl) = (node.data().unwrap().to_vec(), node.acl().to_vec());
            nodes.insert(path.to_vec(), Node { data, acl, stat: node.meta.into() });
        });
        assert!(nodes.remove(&b"/zookeeper/config"[..]).is_some());
        assert_eq!(nodes, self.nodes);
        assert_eq!(tree.sessions().map(|one| one.id.0).collect::<BTreeSet<_>>(), self.sessions);
        for session in tree.sessions() {
            let owned = nodes.iter().filter(|(_, node)| node.stat.owner == session.id.0);
            let owned: BTreeSet<_> = owned.map(|(path, _)| path.clone()).collect();
            assert_eq!(tree.ephemerals(session.id).collect::<BTreeSet<_>>(), owned);
        }
        state
    }
}

fn multi(operations: impl IntoIterator<Item = Body, IntoIter: ExactSizeIterator>) -> Body {
    let (operations, mut body) = (operations.into_iter(), Vec::new());
    body.put(operations.len() as u32);
    operations.for_each(|(kind, operation)| _ = body.put(kind).put(&operation[..]));
    (14, body)
}

pub fn seal(file: &mut Vec<u8>) {
    let checksum = simd_adler32::adler32(&&file[..]);
    file.put(u64::from(checksum)).put(END);
}
