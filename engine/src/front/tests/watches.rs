//! Which events a client gets, and when.

use zabra_proto::EventType::{ChildrenChanged, Created, DataChanged, Deleted};
use zabra_proto::jute::List;
use zabra_proto::{
    Acl, AclList, CreateMode, ErrorCode, Identity, Read, Request, SetWatches, Write, perms, xid,
};

use super::rig::*;
use crate::state::testing::{create, create_as, create_with, delete, multi, set};

#[test]
fn an_event_arrives_once_and_before_any_reply_that_shows_its_change() {
    let mut rig = Rig::new();
    let (writer, watcher) = (rig.open(0), rig.open(1));
    rig.change(writer, &[create("/a")]);
    rig.ask(watcher, watch("/a"));
    rig.send(writer, &[write(set("/a", b"1")), write(set("/a", b"2"))]);
    let answers = rig.exchange(watcher, &[write(create("/b")), get("/a")]);
    assert_eq!((answers.len(), answers[0].event()), (3, Some((DataChanged, "/a"))));
    assert_eq!(answers[2].text(), "2");
}

#[test]
fn a_watch_set_between_two_writes_fires_for_the_second() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let sent = rig.send(client, &[write(create("/a")), watch("/a"), write(delete("/a"))]);
    rig.commit();
    let answers = rig.answers(client);
    assert_eq!(xids(&answers), [sent[0], sent[1], xid::EVENT, sent[2]]);
    assert_eq!(events(&answers), [(Deleted, "/a")]);
}

#[test]
fn a_change_is_one_event_however_many_watches_match_and_the_nodes_precedes_its_parents() {
    let mut rig = Rig::new();
    let (writer, watcher) = (rig.open(0), rig.open(0));
    let persistent = Request::Read(Read::AddWatch { path: b"/a", mode: 0 });
    rig.exchange(watcher, &[watch("/a"), persistent, watch_recursively("/"), watch_children("/")]);
    rig.change(writer, &[create("/a"), create("/a/b"), set("/a/b", b"1")]);
    let expected = [
        (Created, "/a"),
        (ChildrenChanged, "/"),
        (Created, "/a/b"),
        (ChildrenChanged, "/a"),
        (DataChanged, "/a/b"),
    ];
    assert_eq!(events(&rig.answers(watcher)), expected);
}

#[test]
fn a_removed_watch_is_silent() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let remove = Request::Read(Read::RemoveWatches { path: b"/a", kind: 2 });
    let answers = rig.exchange(client, &[watch("/a"), remove, remove, write(create("/a"))]);
    let errors: Vec<_> = answers.iter().map(Answer::error).collect();
    assert_eq!(errors, [Some(ErrorCode::NoNode), None, Some(ErrorCode::NoWatcher), None]);
}

#[test]
fn a_failed_multi_neither_fires_nor_uses_up_a_watch() {
    let mut rig = Rig::new();
    let (writer, watcher) = (rig.open(0), rig.open(1));
    rig.ask(watcher, watch_children("/"));
    rig.ask(writer, Request::Write(multi(&mut Vec::new(), &[create("/a"), delete("/absent")])));
    assert_eq!(rig.answers(watcher), []);
    rig.change(writer, &[create("/a")]);
    assert_eq!(events(&rig.answers(watcher)), [(ChildrenChanged, "/")]);
}

#[test]
fn a_returning_client_hears_once_of_each_change_that_it_missed() {
    let mut rig = Rig::new();
    let (writer, owner) = (rig.open(0), rig.open(0));
    rig.change(writer, &[create("/same"), create("/changed"), create("/parent")]);
    rig.change(owner, &[create_as("/parent/gone", CreateMode::Ephemeral)]);
    let since = rig.zxid();
    rig.change(writer, &[set("/changed", b"1"), create("/new")]);
    rig.ask(owner, Request::Write(Write::CloseSession));

    let paths = [&["/same", "/changed", "/parent/gone"][..], &["/new"], &["/same", "/parent"]];
    let mut buffers = [(); 3].map(|()| Vec::new());
    let mut lists = (buffers.iter_mut().zip(paths))
        .map(|(buffer, paths)| List::build(buffer, paths.iter().map(|path| path.as_bytes())));
    let [data, exist, child] = [(); 3].map(|()| lists.next().unwrap());
    let watches = Read::SetWatches(SetWatches { since, data, exist, child, lasting: None });
    let watcher = rig.open(1);
    let answers = rig.exchange(watcher, &[Request::Read(watches)]);
    let missed = [
        (DataChanged, "/changed"),
        (Deleted, "/parent/gone"),
        (Created, "/new"),
        (ChildrenChanged, "/parent"),
    ];
    assert_eq!(events(&answers[..4]), missed);
    rig.change(writer, &[set("/changed", b"2"), delete("/same")]);
    assert_eq!(events(&rig.answers(watcher)), [(Deleted, "/same")]);
}

const READER: Identity = Identity { scheme: b"digest", id: b"super:D/InIHSb7yEEbrWz8b9l71RjZJU=" };

/// Creates `/secret` as an administrator. Whoever logs in as `super:test` may only read it.
fn create_secret(rig: &mut Rig) -> Client {
    let (admin, mut buffer) = (rig.open(0), Vec::new());
    let own = Acl { perms: perms::ALL, who: Identity { scheme: b"auth", id: b"" } };
    let acl = AclList::build(&mut buffer, [Acl { perms: perms::READ, who: READER }, own]);
    let answers = rig.exchange(admin, &[log_in("admin:pw"), write(create_with("/secret", acl))]);
    assert_eq!(answers[1].text(), "/secret");
    admin
}

#[test]
fn a_client_without_rights_learns_nothing_of_a_node() {
    let mut rig = Rig::new();
    let (stranger, reader) = (rig.open(1), rig.open(1));
    rig.ask(stranger, watch_recursively("/"));
    rig.exchange(reader, &[log_in("super:test"), watch_recursively("/")]);
    let admin = create_secret(&mut rig);
    for request in
        [get("/secret"), watch("/secret"), Request::Read(Read::GetAcl { path: b"/secret" })]
    {
        assert_eq!(rig.ask(stranger, request).error(), Some(ErrorCode::NoAuth));
    }
    rig.change(admin, &[set("/secret", b"1"), delete("/secret")]);
    assert_eq!(rig.answers(stranger), []);
    let all = [Created, DataChanged, Deleted].map(|kind| (kind, "/secret"));
    assert_eq!(events(&rig.answers(reader)), all);
}

#[test]
fn only_an_administrator_sees_digest_hashes() {
    let mut rig = Rig::new();
    let (admin, reader) = (create_secret(&mut rig), rig.open(1));
    rig.ask(reader, log_in("super:test"));
    let mut first_id = |client| {
        let answer = rig.ask(client, Request::Read(Read::GetAcl { path: b"/secret" }));
        answer.get::<AclList>().iter().next().unwrap().who.id.to_vec()
    };
    assert_eq!([first_id(admin), first_id(reader)], [READER.id, b"super:x"]);
}

#[test]
fn a_login_does_not_reach_back_to_reads_sent_before_it() {
    let mut rig = Rig::new();
    create_secret(&mut rig);
    let client = rig.open(1);
    let requests = [write(create("/a")), get("/secret"), log_in("super:test"), get("/secret")];
    let errors: Vec<_> = rig.exchange(client, &requests).iter().map(Answer::error).collect();
    assert_eq!(errors, [None, None, Some(ErrorCode::NoAuth), None]);
}
