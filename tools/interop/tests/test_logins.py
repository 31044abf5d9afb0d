"""SASL logins by the Java client, kazoo and `zabra cli`, with passwords and with a real KDC.

With --full every test that takes `any_kind` also runs on stock, which shows that what it expects
is what ZooKeeper does.
"""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import AuthFailedError, NoAuthError
from kazoo.security import make_acl

from interop import programs
from interop.console import split_events
from interop.kerberos import Kdc, digest_section, jaas_file, kerberos_section
from interop.servers import HOST, PATIENCE, Cluster, Kind, Server, write_config

PROVIDER = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
PASSWORDS = {"ann": "hunter2", "bob": "hunter3", "zoë": "pässword", "ivan": "пароль"}
# kazoo names the server by the address that it dials, and the shells by that address's name.
BY_ADDRESS = f"zookeeper/{HOST}"
BY_NAME = "zookeeper/localhost"
SHORT_NAMES = {
    "kerberos.removeHostFromPrincipal": "true",
    "kerberos.removeRealmFromPrincipal": "true",
    "security.auth_to_local": "RULE:[2:$1@$0](rm@.*)s/.*/yarn/ RULE:[2:$1](hbase) RULE:[1:$1](ann)",
    "superUser": "yarn",
}


@pytest.fixture(scope="module", params=["subject", pytest.param("stock", marks=pytest.mark.slow)])
def any_kind(request, kind):
    return kind if request.param == "subject" else Kind.STOCK


@pytest.fixture
def zabra(kind):
    if kind is not Kind.ZABRA:
        pytest.skip("only Zabra promises this")
    return kind


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as kdc, pytest.MonkeyPatch.context() as patch:
        for name, value in kdc.environment.items():
            patch.setenv(name, value)
        yield kdc


@contextmanager
def serve(kind, directory, section, settings):
    settings = PROVIDER | jaas_file(directory / "jaas.conf", section) | settings
    with Cluster(kind, directory, 1, settings) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def with_passwords(any_kind, tmp_path_factory):
    users = {f"user_{user}": password for user, password in PASSWORDS.items()}
    section = digest_section("Server", **users)
    with serve(any_kind, tmp_path_factory.mktemp("digest"), section, {}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def with_whole_names(any_kind, kdc, tmp_path_factory):
    section, settings = kdc.section("Server", BY_NAME), {"sessionRequireClientSASLAuth": "true"}
    directory = tmp_path_factory.mktemp("whole")
    with serve(any_kind, directory, section, kdc.settings | settings) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def with_short_names(any_kind, kdc, tmp_path_factory):
    section, directory = kdc.section("Server", BY_ADDRESS), tmp_path_factory.mktemp("short")
    with serve(any_kind, directory, section, kdc.settings | SHORT_NAMES) as cluster:
        yield cluster


def run_shell(name, cluster, properties, *commands):
    """Gives the lines that the commands printed, on either stream."""
    flags = [f"-D{key}={value}" for key, value in properties.items()]
    if name == "java":
        java, *arguments = programs.zk_cli(prompts=False)
        hosts = f"-Djdk.net.hosts.file={programs.SUITE}/clients/java/hosts"
        command = [java, hosts, "-Dzookeeper.fips-mode=false", *flags, *arguments]
    elif programs.zabra():
        command = programs.zabra_cli()
    else:
        pytest.skip("set $ZABRA to test its shell")
    # Without KRB5_CONFIG, the shell must go by java.security.krb5.conf.
    environment = {key: value for key, value in os.environ.items() if key != "KRB5_CONFIG"}
    done = subprocess.run(
        [*command, "-server", cluster.hosts],
        input="".join(f"{line}\n" for line in commands),
        env=environment | {"CLIENT_JVMFLAGS": " ".join(flags)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return split_events(done.stdout)[0] + done.stderr


@pytest.fixture(params=["java", "zabra"])
def shell(request, tmp_path):
    """Runs commands in zkCli, which is the Java client, or in `zabra cli`."""

    def run(cluster, section, properties, *commands):
        properties = properties | jaas_file(tmp_path / "client.conf", section)
        return run_shell(request.param, cluster, properties, *commands)

    return run


def assert_owns_a_node(shell, cluster, section, properties, sasl_id):
    path = f"/{uuid.uuid4().hex}"
    commands = ["whoami", f"create {path} mine auth::cdrwa", f"getAcl {path}", f"get {path}"]
    printed = shell(cluster, section, properties, *commands)
    for text in [f"\nsasl: {sasl_id}\n", f"'sasl,'{sasl_id}\n: cdrwa\n", "mine\n"]:
        assert text in printed
    return path


@contextmanager
def kazoo(cluster, **sasl_options):
    zk = KazooClient(cluster.hosts, timeout=PATIENCE, sasl_options=sasl_options or None)
    try:
        zk.start(PATIENCE)
        yield zk
    finally:
        zk.stop()
        zk.close()


def make_own_node(zk):
    """Gives its path, and the id that the server knows the client by."""
    path = zk.create("/own-", acl=[make_acl("auth", "", all=True)], sequence=True)
    ((_, (scheme, sasl_id)),) = zk.get_acls(path)[0]
    assert scheme == "sasl"
    return path, sasl_id


def password_of(user, password=None):
    return digest_section("Client", username=user, password=password or PASSWORDS[user])


def test_a_shell_logs_in_with_a_password(shell, with_passwords):
    path = assert_owns_a_node(shell, with_passwords, password_of("zoë"), {}, "zoë")
    printed = shell(with_passwords, password_of("ivan"), {}, "whoami", f"get {path}")
    assert "\nsasl: ivan\n" in printed
    assert f"Insufficient permission : {path}" in printed


def test_a_shell_with_a_wrong_password_does_nothing(shell, with_passwords):
    printed = shell(with_passwords, password_of("ann", "hunter9"), {}, "create /intruder")
    assert "hunter9" not in printed
    with kazoo(with_passwords) as zk:
        assert not zk.exists("/intruder")


@pytest.mark.parametrize(
    ("section", "reason"),
    [
        (password_of("ann", "hunter9"), "the server refused it"),
        (kerberos_section("Client", useTicketCache="true", ticketCache="/none"), "Kerberos says"),
    ],
    ids=["wrong-password", "no-ticket"],
)
@pytest.mark.usefixtures("zabra", "kdc")
def test_zabra_cli_says_why_its_login_failed(section, reason, with_passwords, tmp_path):
    write_config(tmp_path / "client.cfg", jaas_file(tmp_path / "client.conf", section))
    options = ["-client-configuration", tmp_path / "client.cfg", "-server", with_passwords.hosts]
    command = [*programs.zabra_cli(), *options, "ls", "/"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert f"AuthFailed (the login to {HOST} failed: {reason}" in done.stderr


def test_kazoo_logs_in_with_a_password(with_passwords):
    def log_in(user, password):
        return kazoo(with_passwords, mechanism="DIGEST-MD5", username=user, password=password)

    with log_in("ann", "hunter2") as ann, log_in("bob", "hunter3") as bob:
        path, sasl_id = make_own_node(ann)
        assert sasl_id == "ann"
        with pytest.raises(NoAuthError):
            bob.get(path)
    with pytest.raises(AuthFailedError), log_in("nobody", "hunter2") as zk:
        zk.exists("/")


def test_a_shell_logs_in_with_a_keytab(shell, with_whole_names, kdc):
    section, sasl_id = kdc.section("Client", "hbase/h1"), f"hbase/h1@{kdc.realm}"
    assert_owns_a_node(shell, with_whole_names, section, kdc.settings, sasl_id)


def test_a_shell_logs_in_with_what_kinit_left(shell, with_short_names, kdc):
    kdc.kinit("ann")
    section = kerberos_section("Client", useTicketCache="true")
    properties = kdc.settings | {"zookeeper.server.principal": BY_ADDRESS}
    assert_owns_a_node(shell, with_short_names, section, properties, "ann")


def test_a_ticket_for_another_service_is_refused(shell, with_whole_names, kdc):
    kdc.keytab("hdfs/localhost")
    section = kdc.section("Client", "ann")
    shell(
        with_whole_names,
        section,
        kdc.settings | {"zookeeper.sasl.client.username": "hdfs"},
        "create /x",
    )
    assert "Node does not exist: /x" in shell(with_whole_names, section, kdc.settings, "get /x")


def test_kazoo_gets_the_id_that_the_rules_give(with_short_names, kdc):
    def log_in(principal):
        kdc.kinit(principal)
        return kazoo(with_short_names, mechanism="GSSAPI")

    ids = {"hbase/h1": "hbase", "rm/h2": "yarn", "eve": f"eve@{kdc.realm}", "ann": "ann"}
    for principal, expected in ids.items():
        with log_in(principal) as zk:
            path, sasl_id = make_own_node(zk)
            assert sasl_id == expected
    with log_in("eve") as zk, pytest.raises(NoAuthError):
        zk.get(path)
    with log_in("rm/h2") as super_user:
        assert super_user.get(path)[0] == b""


def test_a_client_that_no_rule_knows_cannot_choose_its_id(zabra, kdc, tmp_path):
    kdc.kinit("eve")
    with (
        serve(zabra, tmp_path, kdc.section("Server", BY_ADDRESS), SHORT_NAMES) as cluster,
        kazoo(cluster, mechanism="GSSAPI", authorization_id="yarn") as zk,
    ):
        assert make_own_node(zk)[1] == f"eve@{kdc.realm}"


def keytab_section(keytab, principal):
    return kerberos_section("Server", useKeyTab="true", keyTab=str(keytab), principal=principal)


def test_a_login_that_hangs_holds_up_no_other(zabra, kdc, tmp_path):
    kdc.kinit("ann")
    keytab = shutil.copy(kdc.keytab(BY_ADDRESS), tmp_path / "keytab")
    with serve(zabra, tmp_path, keytab_section(keytab, BY_ADDRESS), {}) as cluster:
        keytab.rename(tmp_path / "aside")
        os.mkfifo(keytab)
        stuck = KazooClient(cluster.hosts, timeout=PATIENCE, sasl_options={"mechanism": "GSSAPI"})
        stuck.start(PATIENCE)
        held = stuck.exists_async("/")
        # This returns once the server has opened the other end, from which it then reads.
        with keytab.open("wb"):
            (tmp_path / "aside").rename(keytab)
            with kazoo(cluster, mechanism="GSSAPI") as zk:
                assert make_own_node(zk)[1] == f"ann@{kdc.realm}"
            assert not held.ready()
        stuck.stop()
        stuck.close()


def test_a_new_key_counts_without_a_restart(zabra, kdc, tmp_path):
    principal = f"rotating/{HOST}"
    with serve(zabra, tmp_path, kdc.section("Server", principal), {}) as cluster:
        kdc.run("kadmin.local", "ktadd", "-k", str(kdc.keytab(principal)), principal)
        kdc.kinit("ann")
        with kazoo(cluster, mechanism="GSSAPI", service="rotating") as zk:
            assert make_own_node(zk)[1] == f"ann@{kdc.realm}"


def refused_start(section, directory):
    settings = jaas_file(directory / "jaas.conf", section)
    server = Server(Kind.ZABRA, directory / "refused", 1, settings)
    command = [programs.zabra(), "serve", server.directory / "zoo.cfg"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 2
    return done.stderr


@pytest.mark.parametrize("keytab", ["absent", "anothers", "damaged"])
def test_a_keytab_without_the_key_stops_the_start(keytab, zabra, kdc, tmp_path):
    shutil.copy(kdc.keytab("ann"), tmp_path / "anothers")
    (tmp_path / "damaged").write_text("hunter2")
    complaint = refused_start(keytab_section(tmp_path / keytab, BY_NAME), tmp_path)
    assert f"the keytab {tmp_path / keytab}" in complaint
    assert "hunter2" not in complaint


def test_a_kerberos_library_that_does_not_load_is_named(zabra, kdc, tmp_path, monkeypatch):
    (tmp_path / "libgssapi_krb5.so.2").touch()
    section = kdc.section("Server", BY_NAME)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    complaint = refused_start(section, tmp_path)
    assert "libgssapi_krb5.so.2" in complaint
    assert "Install libgssapi-krb5-2" in complaint
    with serve(zabra, tmp_path, digest_section("Server"), {}) as without_kerberos:
        assert without_kerberos.leader().mode() == "standalone"
