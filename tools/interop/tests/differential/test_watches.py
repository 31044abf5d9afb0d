"""Every kind of watch against every kind of change, and their removal and replay."""

from interop.differential.protocol import ALL, READ, Change, Code, Mode, Watch
from interop.differential.requests import (
    OPEN,
    add_watch,
    anyone,
    auth,
    check_watches,
    close_session,
    create,
    delete,
    exists,
    get_children,
    get_children2,
    get_data,
    multi,
    remove_watches,
    set_acl,
    set_data,
    set_watches,
    set_watches2,
    user,
)

CREATED, DELETED, DATA_CHANGED, CHILDREN_CHANGED = Change
KINDS = {
    "exists": lambda path: exists(path, True),
    "data": lambda path: get_data(path, True),
    "children": lambda path: get_children(path, True),
    "children2": lambda path: get_children2(path, True),
    "persistent": add_watch,
    "recursive": lambda path: add_watch(path, recursive=True),
}


def life_of(node):
    child, deep = f"{node}/c", f"{node}/c/d"
    return [
        *(create(node), set_data(node), set_acl(node, OPEN)),
        *(create(child), set_data(child), create(deep), set_data(deep), delete(deep)),
        *(delete(child), create(f"{node}-sibling"), delete(f"{node}-sibling"), delete(node)),
    ]


def test_every_watch_against_every_change(twin, zk, root):
    node = f"{root}/n"
    watchers = {kind: twin.session() for kind in KINDS}
    for write in life_of(node):
        for kind, watcher in watchers.items():
            watcher(KINDS[kind](node))
        zk.ok(write)
    seen = {kind: [change for change, _ in w.take_events()] for kind, w in watchers.items()}
    assert seen["exists"] == [CREATED, DATA_CHANGED, DELETED]
    assert seen["data"] == [DATA_CHANGED, DELETED]
    assert seen["children"] == [CHILDREN_CHANGED, CHILDREN_CHANGED, DELETED]
    assert seen["persistent"] == [
        CREATED,
        DATA_CHANGED,
        CHILDREN_CHANGED,
        CHILDREN_CHANGED,
        DELETED,
    ]
    assert len(seen["recursive"]) == 9


def test_one_event_however_many_watches_match_and_before_the_writes_reply(zk, root):
    node = f"{root}/n"
    everything = [watch(path) for watch in KINDS.values() for path in [root, node, f"{node}/c"]]
    for write in life_of(node):
        zk(*everything, write)
    assert zk.take_events()[:2] == [(CREATED, node), (CHILDREN_CHANGED, root)]


def test_one_shot_watches_fire_once_and_not_for_failures(zk, root):
    node = f"{root}/n"
    zk.ok(create(node), get_data(node, True), exists(node, True), get_children(node, True))
    zk(set_data(node, b"", 7), delete(node, 7), create(node), create(f"{node}/"))
    assert zk.take_events() == []
    zk.ok(delete(node), create(node), set_data(node), create(f"{node}/c"))
    assert zk.take_events() == [(DELETED, node)]


def test_watches_on_the_root(zk, root):
    zk.ok(add_watch("/", recursive=True), add_watch("/"))
    zk.ok(create(f"{root}-top"), set_data(root), delete(f"{root}-top"))
    assert (CHILDREN_CHANGED, "/") in zk.take_events()


def test_watches_on_odd_paths(zk, root):
    for path in ["", "n", f"{root}/", f"{root}//n", f"{root}/\x01"]:
        zk(add_watch(path), add_watch(path, recursive=True), check_watches(path, Watch.ANY))
        zk.ok(
            create(f"{root}/n"), create(f"{root}-top"), delete(f"{root}/n"), delete(f"{root}-top")
        )
        zk(remove_watches(path, Watch.ANY), check_watches(path, Watch.ANY))


def test_each_kind_is_checked_and_removed_by_its_own_type(twin, zk, root):
    other = twin.session()
    for number, watches in enumerate([*([w] for w in KINDS.values()), list(KINDS.values())]):
        for kind in Watch:
            node = f"{root}/{number}-{kind}"
            checks = [check_watches(node, each) for each in Watch]
            zk.ok(create(node), *(watch(node) for watch in watches))
            other.fails(Code.NO_WATCHER, remove_watches(node, kind))
            zk(*checks, remove_watches(node, kind), *checks, remove_watches(node, kind))
            zk(set_data(node), create(f"{node}/c"), *checks)


def test_set_watches_replays_what_was_missed(twin, zk, root):
    same, changed, gone, grown, born, unborn, reborn = paths = [f"{root}/{n}" for n in "abcdefg"]
    other = twin.session()
    other.ok(*map(create, [changed, gone, grown, reborn, same]))
    zk.ok(get_data(same, True), add_watch(root, recursive=True))
    since = zk.last_zxid
    zk.disconnect()
    other.ok(set_data(changed), delete(gone), create(f"{grown}/c"), create(born))
    other.ok(delete(reborn), create(reborn))

    zk.resume()
    zk.ok(set_watches(since, [same, changed, gone, grown, reborn], [born, unborn], paths[:4]))
    assert zk.take_events() == [
        *[(DATA_CHANGED, changed), (DELETED, gone), (DATA_CHANGED, reborn)],
        *[(CREATED, born), (DELETED, gone), (CHILDREN_CHANGED, grown)],
    ]
    other.ok(set_data(same), set_data(changed), create(unborn), create(f"{changed}/c"))
    assert zk.take_events() == [
        (DATA_CHANGED, same),
        (CREATED, unborn),
        (CHILDREN_CHANGED, changed),
    ]
    zk.ok(set_watches(0, paths * 2, paths * 2, paths * 2), set_watches(since))


def test_persistent_watches_come_back_without_catching_up(twin, zk, root):
    node, since = f"{root}/n", twin.admin.last_zxid
    twin.admin.ok(create(node))
    zk.resume()
    zk.ok(set_watches2(since, exist=[f"{root}/m"], persistent=[node], recursive=[f"{node}/c"]))
    assert zk.take_events() == []
    twin.admin.ok(create(f"{root}/m"), delete(node), *life_of(node))
    assert len(zk.take_events()) == 13


def test_events_need_read_permission(twin, zk, root):
    node, child, hidden = f"{root}/n", f"{root}/n/c", [anyone(ALL - READ)]
    owner, always = twin.session("ann:secret"), twin.session()
    owner.ok(create(node), add_watch(node, recursive=True))
    zk.ok(get_data(node, True), get_children(node, True))
    always.ok(add_watch(node), add_watch(root, recursive=True))

    owner.ok(set_acl(node, [user("ann:secret")]), set_data(node), create(child))
    owner.ok(set_acl(node, OPEN), set_data(node), delete(child))
    assert zk.take_events() == [], "the dropped events used the watches up"

    owner.ok(create(child, acl=hidden), set_data(child), delete(child))
    owner.ok(multi(create(child, acl=hidden), delete(child), create(child), delete(child)))
    owner.ok(create(child, mode=Mode.EPHEMERAL, acl=hidden), close_session())
    always.take_events()

    always.ok(create(child, acl=[user("bob:secret")]), auth("bob:secret"), set_data(child))
    assert always.take_events() == [(CHILDREN_CHANGED, node), (DATA_CHANGED, child)]


def test_a_refused_read_sets_no_watch(zk, root):
    node = f"{root}/n"
    zk.ok(create(node, acl=[anyone(ALL - READ)]))
    zk.fails(Code.NO_AUTH, exists(node, True), get_data(node, True), get_children(node, True))
    zk.fails(Code.NO_WATCHER, check_watches(node, Watch.ANY))
    zk.ok(add_watch(node), set_acl(node, OPEN), delete(node))
