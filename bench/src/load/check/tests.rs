use zabra_proto::jute::Put;

use super::*;
use crate::workload::STANDARD;

const NODE: Node = Node { key: 5, version: 3 };

/// A connection that has seen zxid 10, and the frames that a server might send it.
struct Trial {
    tree: Tree,
    checker: Checker,
    header: ReplyHeader,
}

impl Trial {
    fn new() -> Trial {
        let tree = Tree::new("/t", STANDARD);
        let checker = Checker::new(&tree, Zxid(10));
        Trial { tree, checker, header: ReplyHeader { xid: 0, zxid: Zxid(20), err: 0 } }
    }

    fn judge(&mut self, expect: Expect, body: impl FnOnce(&mut Vec<u8>)) -> Result<u64, Wrong> {
        self.checker.expect(77, expect);
        self.header.xid += 1;
        let mut frame = Vec::new();
        body(frame.put(self.header));
        self.checker.check(&frame, &self.tree)
    }

    /// Answers a read of `NODE` with the value of one state and the version of another.
    fn read(&mut self, value_of: Node, version: i32) -> Result<u64, Wrong> {
        let value = self.tree.values.of(value_of).to_vec();
        self.judge(Expect::Data(NODE), |out| _ = out.put(&value[..]).put(stat(version, 1)))
    }
}

fn stat(version: i32, mzxid: u64) -> Stat {
    Stat { version, mzxid: Zxid(mzxid), data_length: 100, ..Stat::default() }
}

#[test]
fn a_right_reply_yields_the_time_its_request_was_due() {
    assert_eq!(Trial::new().read(NODE, 3), Ok(77));
    assert_eq!(Trial::new().read(NODE, 3 + (1 << 16)), Ok(77));
}

#[test]
fn a_reply_out_of_turn_is_caught() {
    let mut trial = Trial::new();
    assert_eq!(trial.checker.check(&[], &trial.tree), Err(Wrong::Unasked));
    trial.header.xid = 1;
    assert_eq!(trial.read(NODE, 3), Err(Wrong::Order { expected: 1, found: 2 }));
}

#[test]
fn an_error_is_caught() {
    let mut trial = Trial::new();
    trial.header.err = -101;
    let wrong = trial.read(NODE, 3).unwrap_err();
    assert_eq!(wrong.to_string(), "the server answered with error -101 (NoNode)");
}

#[test]
fn a_stale_value_and_another_nodes_value_are_caught() {
    for other in [Node { version: 2, ..NODE }, Node { key: 6, ..NODE }] {
        assert_eq!(Trial::new().read(other, 3), Err(Wrong::Content("value")));
    }
}

#[test]
fn a_lost_and_a_repeated_write_are_caught() {
    for found in [2, 4] {
        let wrong = Err(Wrong::Version { key: 5, expected: 3, found });
        assert_eq!(Trial::new().read(Node { version: found as u16, ..NODE }, found), wrong);
        let written = |out: &mut Vec<u8>| _ = out.put(stat(found, 20));
        assert_eq!(Trial::new().judge(Expect::Written(NODE), written), wrong);
    }
}

#[test]
fn time_going_backwards_is_caught() {
    let mut trial = Trial::new();
    let mut write = |mzxid| trial.judge(Expect::Written(NODE), |out| _ = out.put(stat(3, mzxid)));
    assert_eq!(write(15), Ok(77));
    assert_eq!(write(15), Err(Wrong::Zxid { known: Zxid(15), found: Zxid(15) }));
    assert_eq!(write(21), Err(Wrong::Zxid { known: Zxid(20), found: Zxid(21) }));
    trial.header.zxid = Zxid(19);
    assert_eq!(trial.read(NODE, 3), Err(Wrong::Zxid { known: Zxid(20), found: Zxid(19) }));
}

#[test]
fn a_reply_of_the_wrong_length_is_caught() {
    assert_eq!(Trial::new().judge(Expect::Stat(NODE), |_| ()), Err(Malformed.into()));
    let extra = |out: &mut Vec<u8>| out.push(0);
    assert_eq!(Trial::new().judge(Expect::Nothing, extra), Err(Wrong::Content("length")));
}

#[test]
fn created_paths_must_match_and_sequence_numbers_must_rise() {
    let mut trial = Trial::new();
    let mut create = |expect, path: &str| trial.judge(expect, |out| _ = out.put(path.as_bytes()));
    let plain = Expect::Created { number: 0xab, with_stat: false };
    assert_eq!(create(plain, "/t/s/000000ab"), Ok(77));
    assert_eq!(create(plain, "/t/s/000000ac"), Err(Wrong::Content("path")));
    assert_eq!(create(Expect::Sequential, "/t/s/000000000000000007"), Ok(77));
    let repeated = create(Expect::Sequential, "/t/s/000000000000000007");
    assert_eq!(repeated, Err(Wrong::Content("sequence number")));
}

#[test]
fn a_listing_may_come_in_any_order_but_must_be_exact() {
    let sum = (0..4).map(|n| tree::fingerprint(tree::name(n))).fold(0, u64::wrapping_add);
    let list = |numbers: &[u32]| {
        Trial::new().judge(Expect::Names(sum), |out| {
            out.put(numbers.len() as u32);
            numbers.iter().for_each(|&number| _ = out.put(&tree::name(number)[..]));
        })
    };
    assert_eq!(list(&[2, 0, 3, 1]), Ok(77));
    assert_eq!(list(&[0, 1, 2]), Err(Wrong::Content("names")));
    assert_eq!(list(&[0, 0, 3, 3]), Err(Wrong::Content("names")));
}

#[test]
fn every_part_of_a_multi_is_checked() {
    let multi = |last_version| {
        let mut trial = Trial::new();
        (0..2).for_each(|_| trial.checker.expect_part(NODE));
        trial.judge(Expect::Multi { opcode: OpCode::SetData, parts: 2 }, |out| {
            for version in [3, last_version] {
                MultiHeader::put_result(out, OpCode::SetData);
                out.put(stat(version, 20));
            }
            out.put(MultiHeader::END);
        })
    };
    assert_eq!(multi(3), Ok(77));
    assert_eq!(multi(9), Err(Wrong::Version { key: 5, expected: 3, found: 9 }));
}
