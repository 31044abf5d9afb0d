//! One method for each request that the commands make.

use std::sync::atomic::Ordering;

use zabra_proto::jute::{List, Reader};
use zabra_proto::{
    Acl, AclList, Create, CreateMode, ErrorCode, Identity, Multi, MultiHeader, Op, OpCode, Read,
    Request, Stat, Write, perms,
};

use super::{Client, Decoded, Error, Result, Selection, check_path};

const CONFIG_PATH: &str = "/zookeeper/config";

#[derive(Clone, Debug, PartialEq)]
pub struct AclEntry {
    pub scheme: String,
    pub id: String,
    pub perms: i32,
}

pub struct NewNode<'a> {
    pub data: Option<&'a [u8]>,
    pub acl: Vec<AclEntry>,
    pub mode: CreateMode,
    /// Used only by the modes that have one.
    pub ttl_ms: i64,
}

impl<'a> NewNode<'a> {
    /// A persistent node that anyone may read and change.
    pub fn open(data: Option<&'a [u8]>) -> Self {
        let anyone = AclEntry { scheme: "world".into(), id: "anyone".into(), perms: perms::ALL };
        NewNode { data, acl: vec![anyone], mode: CreateMode::Persistent, ttl_ms: -1 }
    }
}

pub struct Listing {
    /// In the server's order.
    pub children: Vec<String>,
    pub stat: Stat,
}

impl Client {
    /// Returns the new node's path.
    pub fn create(&self, path: &str, node: &NewNode) -> Result<String> {
        let &NewNode { data, mode, ttl_ms, .. } = node;
        // A sequence number will follow, so such a path may end in a slash.
        check_path(&[path, if mode.is_sequential() { "1" } else { "" }].concat())?;
        let (target, mut buffer) = (self.chroot.to_server(path), Vec::new());
        let acl = encode_acl(&node.acl, &mut buffer)?;
        let opcode = match mode {
            CreateMode::Container => OpCode::CreateContainer,
            CreateMode::Ttl | CreateMode::TtlSequential => OpCode::CreateTtl,
            _ => OpCode::Create,
        };
        // Under a chroot, the bare prefix `/` must still name a child of the chroot.
        let target = if mode.is_sequential() && path == "/" && target != "/" {
            target + "/"
        } else {
            target
        };
        let create =
            Create { opcode, path: target.as_bytes(), data, acl, flags: mode as i32, ttl_ms };
        let created = self.call(path, write(Op::Create(create)), text)?;
        self.made_ephemerals.fetch_or(mode.is_ephemeral(), Ordering::Relaxed);
        Ok(self.chroot.to_user(&created).into())
    }

    pub fn delete(&self, path: &str, version: i32) -> Result<()> {
        // A root cannot be deleted, and naming the real one gets that answer under a chroot too.
        let target = if path == "/" { path.into() } else { self.locate(path)? };
        self.call(path, write(Op::Delete { path: target.as_bytes(), version }), nothing)
    }

    /// Deletes all of `paths` or none, and says which it was.
    pub fn delete_together(&self, paths: &[&str]) -> Result<bool> {
        let (targets, mut buffer) = (self.locate_all(paths)?, Vec::new());
        let ops = targets.iter().map(|path| Op::Delete { path: path.as_bytes(), version: -1 });
        let request = Request::Write(Write::Multi(Multi::build(&mut buffer, ops)));
        let succeeded =
            |body: &mut Reader| Ok(body.get::<MultiHeader>()?.kind != MultiHeader::ERROR);
        match self.call(paths.first().unwrap_or(&""), request, succeeded) {
            Err(Error::Refused { .. }) => Ok(false),
            outcome => outcome,
        }
    }

    pub fn set_data(&self, path: &str, data: &[u8], version: i32) -> Result<Stat> {
        let target = self.locate(path)?;
        let op = Op::SetData { path: target.as_bytes(), data: Some(data), version };
        self.call(path, write(op), stat)
    }

    pub fn set_acl(&self, path: &str, acl: &[AclEntry], version: i32) -> Result<Stat> {
        let (target, mut buffer) = (self.locate(path)?, Vec::new());
        let acl = encode_acl(acl, &mut buffer)?;
        self.call(path, write(Op::SetAcl { path: target.as_bytes(), acl, version }), stat)
    }

    pub fn exists(&self, path: &str, watch: bool) -> Result<Option<Stat>> {
        match self.read(path, |path| Read::Exists { path, watch }, stat) {
            Err(error) if error.is(ErrorCode::NoNode) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn get_data(&self, path: &str, watch: bool) -> Result<(Option<Vec<u8>>, Stat)> {
        self.read(path, |path| Read::GetData { path, watch }, data_and_stat)
    }

    pub fn list(&self, path: &str, watch: bool) -> Result<Listing> {
        self.read(path, |path| Read::GetChildren { path, watch, with_stat: true }, listing)
    }

    pub fn get_acl(&self, path: &str) -> Result<(Vec<AclEntry>, Stat)> {
        let entry = |Acl { perms, who }: Acl| AclEntry {
            scheme: lossy(who.scheme),
            id: lossy(who.id),
            perms,
        };
        self.read(
            path,
            |path| Read::GetAcl { path },
            |body| Ok((body.get::<AclList>()?.iter().map(entry).collect(), body.get()?)),
        )
    }

    pub fn count_descendants(&self, path: &str) -> Result<i32> {
        self.read(path, |path| Read::GetAllChildrenNumber { path }, |body| body.get())
    }

    /// As in the Java client, both the prefix and the result are the server's own paths.
    pub fn ephemerals(&self, prefix: &str) -> Result<Vec<String>> {
        check_path(prefix)?;
        self.call("", Request::Read(Read::GetEphemerals { prefix: prefix.as_bytes() }), texts)
    }

    pub fn list_all(&self, paths: &[&str]) -> Result<Vec<Result<Listing>>> {
        self.read_all(
            paths,
            |path| Read::GetChildren { path, watch: false, with_stat: true },
            listing,
        )
    }

    pub fn stat_all(&self, paths: &[&str]) -> Result<Vec<Result<Stat>>> {
        self.read_all(paths, |path| Read::Exists { path, watch: false }, stat)
    }

    /// Puts each node's data to `test` as it arrives, so that none has to be kept.
    pub fn test_all(
        &self,
        paths: &[&str],
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<Result<bool>>> {
        self.read_all(
            paths,
            |path| Read::GetData { path, watch: false },
            |body| body.get_or_empty().map(&test),
        )
    }

    pub fn sync(&self, path: &str) -> Result<()> {
        self.call(path, Request::Sync { path: Some(self.locate(path)?.as_bytes()) }, nothing)
    }

    pub fn add_watch(&self, path: &str, recursive: bool) -> Result<()> {
        self.read(path, |path| Read::AddWatch { path, mode: recursive.into() }, nothing)
    }

    /// With `locally`, the client forgets the watches whatever the server says.
    pub fn remove_watches(&self, path: &str, selection: Selection, locally: bool) -> Result<()> {
        let (target, kind) = (self.locate(path)?, selection as i32);
        let outcome = self.read(path, |path| Read::RemoveWatches { path, kind }, nothing);
        let session = &mut self.keeper.lock().session;
        if session.watches.held(selection, target.as_bytes()).is_empty() {
            return Err(Error::refused(ErrorCode::NoWatcher, path));
        }
        outcome.or_else(|error| if locally { Ok(()) } else { Err(error) })?;
        session.forget_watches(selection, &target);
        Ok(())
    }

    /// A refusal ends the session in [`super::State::AuthFailed`].
    pub fn add_auth(&self, scheme: &str, secret: &str) -> Result<()> {
        let request = Request::Auth { scheme: scheme.as_bytes(), credentials: secret.as_bytes() };
        self.call("", request, nothing)?;
        self.keeper.lock().session.credentials.push((scheme.into(), secret.into()));
        Ok(())
    }

    /// This connection's schemes and user names.
    pub fn who_am_i(&self) -> Result<Vec<(String, String)>> {
        self.call("", Request::Read(Read::WhoAmI), |body| {
            let identities: List<Identity> = body.get()?;
            Ok(identities.iter().map(|who| (lossy(who.scheme), lossy(who.id))).collect())
        })
    }

    pub fn config(&self, watch: bool) -> Result<(Option<Vec<u8>>, Stat)> {
        let read = Read::GetData { path: CONFIG_PATH.as_bytes(), watch };
        self.call(CONFIG_PATH, Request::Read(read), data_and_stat)
    }

    /// Takes the servers that join, those that leave, and a whole new membership.
    pub fn reconfigure(
        &self,
        lists: [Option<&str>; 3],
        config_id: i64,
    ) -> Result<(Option<Vec<u8>>, Stat)> {
        let [joining, leaving, members] = lists.map(|list| list.map(str::as_bytes));
        self.call("", Request::Reconfig { joining, leaving, members, config_id }, data_and_stat)
    }

    fn read<T>(
        &self,
        path: &str,
        request: impl Fn(&[u8]) -> Read,
        decode: impl Fn(&mut Reader) -> Decoded<T>,
    ) -> Result<T> {
        self.call(path, Request::Read(request(self.locate(path)?.as_bytes())), decode)
    }

    fn read_all<T>(
        &self,
        paths: &[&str],
        request: impl Fn(&[u8]) -> Read,
        decode: impl Fn(&mut Reader) -> Decoded<T>,
    ) -> Result<Vec<Result<T>>> {
        let targets = self.locate_all(paths)?;
        let requests: Vec<_> =
            targets.iter().map(|path| Request::Read(request(path.as_bytes()))).collect();
        self.call_all(paths, &requests, decode)
    }

    fn locate_all(&self, paths: &[&str]) -> Result<Vec<String>> {
        paths.iter().map(|path| self.locate(path)).collect()
    }
}

fn write(op: Op) -> Request {
    Request::Write(Write::One(op))
}

fn encode_acl<'a>(entries: &[AclEntry], buffer: &'a mut Vec<u8>) -> Result<AclList<'a>> {
    if entries.is_empty() {
        return Err(Error::refused(ErrorCode::InvalidAcl, ""));
    }
    let entries = entries.iter().map(|AclEntry { scheme, id, perms }| Acl {
        perms: *perms,
        who: Identity { scheme: scheme.as_bytes(), id: id.as_bytes() },
    });
    Ok(List::build(buffer, entries))
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn nothing(_: &mut Reader) -> Decoded<()> {
    Ok(())
}

fn stat(body: &mut Reader) -> Decoded<Stat> {
    body.get()
}

fn text(body: &mut Reader) -> Decoded<String> {
    body.get().map(lossy)
}

fn texts(body: &mut Reader) -> Decoded<Vec<String>> {
    Ok(body.get::<List<&[u8]>>()?.iter().map(lossy).collect())
}

fn listing(body: &mut Reader) -> Decoded<Listing> {
    Ok(Listing { children: texts(body)?, stat: body.get()? })
}

fn data_and_stat(body: &mut Reader) -> Decoded<(Option<Vec<u8>>, Stat)> {
    Ok((body.get::<Option<&[u8]>>()?.map(<[u8]>::to_vec), body.get()?))
}
