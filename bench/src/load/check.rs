//! Judges the replies on one connection.

use std::collections::VecDeque;

use zabra_proto::jute::{List, Malformed, Reader};
use zabra_proto::{Identity, MultiHeader, OpCode, ReplyHeader, Stat, Zxid};

use super::tree::{self, Node, NumberedPath, Tree};
use crate::client::Refused;

/// What a reply must hold.
#[derive(Clone, Copy, Debug)]
pub enum Expect {
    Nothing,
    /// The value and the Stat of a node.
    Data(Node),
    Stat(Node),
    /// A Stat that shows a write later than this connection's last.
    Written(Node),
    /// The path of this child of the scratch node.
    Created {
        number: u32,
        with_stat: bool,
    },
    /// A path with a higher sequence number than this connection's last.
    Sequential,
    /// The results of so many setData or getData, each announced by [`Checker::expect_part`].
    Multi {
        opcode: OpCode,
        parts: u32,
    },
    /// Numbered names or paths, with this sum of their fingerprints.
    Names(u64),
    Number(i32),
    Identities,
    RootPath,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Wrong {
    #[error("a reply came when nothing was asked")]
    Unasked,
    #[error("reply {found} came in place of reply {expected}")]
    Order { expected: i32, found: i32 },
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("zxid {found} is out of order with {known}")]
    Zxid { known: Zxid, found: Zxid },
    #[error("node {:08x} has version {found}, and its low bits should be {expected}", .key)]
    Version { key: u32, expected: u16, found: i32 },
    #[error("a reply has the wrong {0}")]
    Content(&'static str),
    #[error("a reply is malformed")]
    Malformed(#[from] Malformed),
}

pub struct Checker {
    /// For each unanswered request, when it was due and what its reply must hold.
    pending: VecDeque<(u64, Expect)>,
    parts: VecDeque<Node>,
    answered: u32,
    last_zxid: Zxid,
    last_write: Zxid,
    last_sequence: Option<u64>,
    scratch: NumberedPath,
}

impl Checker {
    pub fn new(tree: &Tree, last_zxid: Zxid) -> Checker {
        Checker {
            pending: VecDeque::new(),
            parts: VecDeque::new(),
            answered: 0,
            last_zxid,
            last_write: Zxid::ZERO,
            last_sequence: None,
            scratch: NumberedPath::under(&tree.scratch()),
        }
    }

    pub fn outstanding(&self) -> usize {
        self.pending.len()
    }

    pub fn last_zxid(&self) -> Zxid {
        self.last_zxid
    }

    /// Notes a request, and returns the xid to send it with.
    #[inline]
    pub fn expect(&mut self, due: u64, expect: Expect) -> i32 {
        let request = self.answered.wrapping_add(self.pending.len() as u32);
        self.pending.push_back((due, expect));
        xid(request)
    }

    pub fn expect_part(&mut self, node: Node) {
        self.parts.push_back(node);
    }

    /// Checks the next reply, and returns when its request was due.
    #[inline]
    pub fn check(&mut self, frame: &[u8], tree: &Tree) -> Result<u64, Wrong> {
        let (due, expect) = self.pending.pop_front().ok_or(Wrong::Unasked)?;
        let reply = &mut Reader::new(frame);
        let header: ReplyHeader = reply.get()?;
        if header.xid != xid(self.answered) {
            return Err(Wrong::Order { expected: xid(self.answered), found: header.xid });
        }
        self.answered = self.answered.wrapping_add(1);
        Refused::unless_zero(header.err)?;
        in_order(self.last_zxid <= header.zxid, self.last_zxid, header.zxid)?;
        self.last_zxid = header.zxid;

        match expect {
            Expect::Data(node) => check_data(reply, node, tree)?,
            Expect::Written(node) => self.last_write = self.check_write(reply, node, tree)?,
            other => self.check_rarer(reply, other, tree)?,
        }
        require(reply.rest().is_empty(), "length")?;
        Ok(due)
    }

    /// Apart from `check`, to keep the common path short.
    #[inline(never)]
    fn check_rarer(
        &mut self,
        reply: &mut Reader,
        expect: Expect,
        tree: &Tree,
    ) -> Result<(), Wrong> {
        match expect {
            Expect::Data(_) | Expect::Written(_) => unreachable!("`check` handles these"),
            Expect::Nothing => Ok(()),
            Expect::Stat(node) => check_stat(reply, node, tree).map(drop),
            Expect::Created { number, with_stat } => {
                require(reply.get::<&[u8]>()? == self.scratch.of(number), "path")?;
                if with_stat {
                    check_stat(reply, Node { key: number, version: 0 }, tree)?;
                }
                Ok(())
            }
            Expect::Sequential => {
                let digits = reply.get::<&[u8]>()?.strip_prefix(self.scratch.of(0));
                let sequence = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
                require(sequence > self.last_sequence, "sequence number")?;
                self.last_sequence = sequence;
                Ok(())
            }
            Expect::Multi { opcode, parts } => self.check_multi(reply, opcode, parts, tree),
            Expect::Names(expected) => {
                let mut sum = 0u64;
                for _ in 0..reply.get::<u32>()? {
                    let name = reply.get::<&[u8]>()?.last_chunk().ok_or(Wrong::Content("names"))?;
                    sum = sum.wrapping_add(tree::fingerprint(*name));
                }
                require(sum == expected, "names")
            }
            Expect::Number(expected) => require(reply.get::<i32>()? == expected, "number"),
            Expect::Identities => {
                let identities: List<Identity> = reply.get()?;
                require(identities.iter().any(|who| who.scheme == b"ip"), "identities")
            }
            Expect::RootPath => require(reply.get::<&[u8]>()? == tree.root.as_bytes(), "path"),
        }
    }

    fn check_multi(
        &mut self,
        reply: &mut Reader,
        opcode: OpCode,
        parts: u32,
        tree: &Tree,
    ) -> Result<(), Wrong> {
        let mut written = self.last_write;
        for _ in 0..parts {
            let node = self.parts.pop_front().expect("every part was announced");
            let header: MultiHeader = reply.get()?;
            Refused::unless_zero(header.err)?;
            require(header.kind == opcode as i32, "kind of result")?;
            match opcode {
                OpCode::SetData => written = self.check_write(reply, node, tree)?,
                _ => check_data(reply, node, tree)?,
            }
        }
        self.last_write = written;
        require(reply.get::<MultiHeader>()?.done, "number of results")
    }

    /// Returns the zxid of the write.
    #[inline]
    fn check_write(&self, reply: &mut Reader, node: Node, tree: &Tree) -> Result<Zxid, Wrong> {
        let written = check_stat(reply, node, tree)?.mzxid;
        in_order(self.last_write < written, self.last_write, written)?;
        in_order(written <= self.last_zxid, self.last_zxid, written)?;
        Ok(written)
    }
}

/// Checks the body of a reply to getData.
#[inline(always)]
pub fn check_data(reply: &mut Reader, node: Node, tree: &Tree) -> Result<(), Wrong> {
    let value = reply.get_or_empty()?;
    check_stat(reply, node, tree)?;
    require(value == tree.values.of(node), "value")
}

#[inline(always)]
fn check_stat(reply: &mut Reader, node: Node, tree: &Tree) -> Result<Stat, Wrong> {
    // One bounds check for the whole record lets the compiler skip the fields that we ignore.
    let stat: Stat = Reader::new(reply.take(Stat::SIZE)?).get()?;
    if stat.version as u16 != node.version {
        return Err(Wrong::Version { key: node.key, expected: node.version, found: stat.version });
    }
    require(stat.data_length as usize == tree.values.size, "dataLength")?;
    Ok(stat)
}

#[inline(always)]
fn require(holds: bool, what: &'static str) -> Result<(), Wrong> {
    if holds { Ok(()) } else { Err(Wrong::Content(what)) }
}

#[inline(always)]
fn in_order(holds: bool, known: Zxid, found: Zxid) -> Result<(), Wrong> {
    if holds { Ok(()) } else { Err(Wrong::Zxid { known, found }) }
}

/// Negative xids have special meanings, so the count wraps before it reaches them.
#[inline]
fn xid(request: u32) -> i32 {
    (request % (1 << 30)) as i32 + 1
}

#[cfg(test)]
mod tests;
