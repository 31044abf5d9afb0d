"""ACLs, identities, and the settings that change how they apply."""

import pytest

from interop.differential.protocol import ADMIN, ALL, CREATE, DELETE, READ, WRITE, Acl, Change, Code
from interop.differential.requests import (
    OPEN,
    add_watch,
    anyone,
    auth,
    check,
    close_session,
    count_descendants,
    create,
    delete,
    get_acl,
    get_data,
    multi,
    multi_read,
    ping,
    raw,
    reads,
    set_acl,
    set_data,
    set_watches,
    user,
    who_am_i,
)
from interop.differential.twin import SUPER

ANN, BOB = "ann:secret", "bob:secret"


def attempt_everything(zk, node):
    for request in [*reads(node), set_data(node), multi(check(node)), multi_read(get_data(node))]:
        zk(request)
    zk(create(f"{node}/new"))
    zk(delete(f"{node}/old"))
    zk(set_acl(node, OPEN))


def guarded(twin, name, acl):
    node = f"{twin.root}/{name}"
    twin.admin.ok(create(node, acl=acl), create(f"{node}/old"))
    return node


def test_each_permission_alone(twin, zk):
    for perms in [0, READ, WRITE, CREATE, DELETE, ADMIN, 32, -1, ALL - READ]:
        attempt_everything(zk, guarded(twin, perms, [anyone(perms), user(ANN)]))


def test_nothing_is_inherited(twin, zk):
    node = guarded(twin, "n", [anyone(0)])
    zk.ok(get_data(f"{node}/old"), set_data(f"{node}/old"), create(f"{node}/old/deep"))
    assert zk.ok(count_descendants(twin.root)) == 3


def test_digest_identities(twin):
    for number, credentials in enumerate([[], [ANN], ["ann:wrong"], [BOB], [BOB, ANN], [SUPER]]):
        zk = twin.session(*credentials)
        zk.ok(who_am_i())
        attempt_everything(zk, guarded(twin, number, [user(ANN), user(BOB, READ)]))


def test_digests_are_hidden_without_admin(twin):
    node = guarded(twin, "n", [user(ANN), user(BOB, READ), Acl(READ, "ip", "::1")])
    assert twin.session(BOB).ok(get_acl(node))[0][0].id == "ann:x"
    assert twin.session(ANN).ok(get_acl(node))[0][0] == user(ANN)


def test_a_client_without_rights_learns_nothing_of_a_node(twin, zk, root):
    owner, secret = twin.session(ANN), f"{root}/secret"
    zk.ok(add_watch(root, recursive=True), add_watch(secret))
    owner.ok(create(secret, acl=[user(ANN)]), set_data(secret))
    zk.fails(Code.NO_AUTH, *reads(secret, watch=True))
    owner.ok(set_data(secret), delete(secret), set_data(root))
    assert zk.take_events() == [(Change.DATA_CHANGED, root)]


def test_zabra_checks_the_acl_of_a_replayed_event(twin, zk, root):
    secret = guarded(twin, "secret", [user(ANN)])
    paths = [secret, root]
    frames = zk.zabra_alone(set_watches(0, paths, paths, paths))
    assert [event.path for event in frames[:-1]] == [root] * 3


def test_odd_credentials(twin, root):
    for credentials in [
        "nocolon",
        "a:b:c",
        ":password",
        "name:",
        ":",
        "",
        "zoë:sésame",
        "super:no",
    ]:
        zk = twin.session()
        zk(auth(credentials))
        if zk.connected:
            zk(who_am_i(), create(f"{root}/n", acl=[Acl(ALL, "auth", "")]), get_acl(f"{root}/n"))
            zk(delete(f"{root}/n"))


def test_a_failed_auth_ends_the_connection_but_not_the_session(zk):
    for request in [*(auth("x", s) for s in ["nonesuch", "world", "auth", "", None]), auth(None)]:
        zk.fails(Code.AUTH_FAILED, request)
        zk.resume()
    zk.ok(auth("10.0.0.1", "ip"), auth(ANN), auth(ANN), who_am_i())


def test_identities_end_with_the_connection(twin):
    zk, node = twin.session(ANN), guarded(twin, "n", [user(ANN)])
    zk.ok(get_data(node), set_data(node))
    zk.resume()
    zk.fails(Code.NO_AUTH, get_data(node), set_data(node))
    assert zk.ok(who_am_i()) == [("ip", "127.0.0.1")]


def test_ip_entries(twin, zk, root):
    """The addresses are only text in an ACL, matched against the client's 127.0.0.1."""
    v4 = ["127.0.0.1", "127.0.0.2", "127.0.0.0/8", "127.9.9.9/8", "127.0.0.2/30", "127.0.0.2/31"]
    v4 += ["127.0.0.1/32", "10.0.0.0/0", "10.0.0.0/8", "127.000.0.01", "+127.0.0.1/+8"]
    v6 = ["::1", "::/0", "::ffff:127.0.0.1", "fe80::/10", "1:2:3:4:5:6:7:8/128", "::1/129", ":::"]
    bad = ["", "127.0.0", "127.0.0.1.", "127.0.0.256", "127.0.0.1/33", "127.0.0.1/-1", "localhost"]
    bad += ["127.0.0.1/", "127.0.0.1/8/8", "127.0.0.1 ", "1::2::3", "12345::", "[::1]"]
    for number, address in enumerate(v4 + v6 + bad):
        zk(create(f"{root}/{number}", acl=[Acl(ALL, "ip", address)]))
        zk(get_acl(f"{root}/{number}"), set_data(f"{root}/{number}"))


def test_invalid_acls(zk, root):
    entries = [("world", "all"), ("world", ""), ("nonesuch", "x"), ("", "")]
    entries += [("auth", ""), ("sasl", "ann"), ("super", ""), ("x509", "CN=a"), ("World", "anyone")]
    entries += [("digest", "ann"), ("digest", "a:b:c"), ("digest", "ann:"), ("digest", "")]
    for acl in [None, [], *([anyone(ALL), Acl(ALL, *entry)] for entry in entries)]:
        zk.fails(Code.INVALID_ACL, create(f"{root}/n", acl=acl), set_acl(root, acl))
    for identity in [":digest", "ann:digest:", "ann::", "ann::digest"]:
        zk(set_acl(root, [anyone(ALL), Acl(ALL, "digest", identity)]))


def test_auth_entries_expand_after_duplicates_are_dropped(twin, root):
    zk = twin.session(ANN)
    mine = Acl(ALL, "auth", "")
    acl = [mine, anyone(READ), user(ANN), mine, Acl(ALL, "auth", "other"), anyone(READ)]
    stored, _ = zk.ok(create(f"{root}/n", acl=acl), get_acl(f"{root}/n"))
    assert stored == [user(ANN), anyone(READ), user(ANN), user(ANN)]
    twin.admin.ok(create(f"{root}/super", acl=[mine]))
    # kazoo sends every empty string as null.
    zk.ok(create(f"{root}/kazoo", acl=[Acl(ALL, "auth", None)]))


def test_an_auth_entry_names_every_digest_identity(twin, root):
    node = f"{root}/n"
    twin.session(ANN, BOB).ok(create(node, acl=[Acl(READ, "auth", "ignored")]))
    twin.session(ANN).ok(get_data(node))
    twin.session(BOB).ok(get_data(node))
    twin.session().fails(Code.NO_AUTH, get_data(node))
    # The entries come in the order of a Java hash set, so they are not compared.
    twin.admin.ok(delete(node))


@pytest.mark.layouts("one-thread", "follower")
@pytest.mark.settings({"skipACL": "yes"})
def test_skip_acl(twin, zk, root):
    zk.ok(add_watch(root, recursive=True))
    node = guarded(twin, "n", [user(ANN)])
    assert (Change.CREATED, node) in zk.take_events()
    zk.ok(get_data(node))
    attempt_everything(zk, node)
    zk.fails(Code.INVALID_ACL, set_acl(node, []), set_acl(node, [Acl(ALL, "auth", "")]))


@pytest.mark.layouts("one-thread", "follower")
@pytest.mark.settings({"enforce.auth.enabled": "true", "enforce.auth.schemes": "digest"})
def test_enforced_authentication(twin, zk, root):
    for request in [get_data(root), set_data(root), ping(), who_am_i(), raw(999), close_session()]:
        zk.ok(auth("x", "ip"))
        zk.fails(Code.SESSION_CLOSED_REQUIRE_AUTH, request)
        assert not zk.connected
        zk.resume()
    zk.ok(auth(ANN), set_data(root))
