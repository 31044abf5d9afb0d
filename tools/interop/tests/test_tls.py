"""The Java client, kazoo, `openssl s_client` and Zabra's shell, on a secure client port."""

import itertools
import os
import subprocess
from contextlib import ExitStack

import pytest
from kazoo.client import KazooClient
from kazoo.security import make_acl

from interop import programs
from interop.servers import HOST, PATIENCE, Cluster, Kind, free_ports, write_config
from interop.stores import FORMATS, PASSWORD, Stores

ANN = r"CN=Ann\, the first,OU=Ops,O=Example,C=NZ"
NETTY = {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory"}
SECURE_CLIENT = {
    "client.secure": "true",
    "clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
}
# Stock's default is TLS 1.3 alone.
VERSIONS = {"ssl.enabledProtocols": "TLSv1.3,TLSv1.2"}
SUBJECTS = [
    "/DC=org/DC=example/O=Acme, Inc./OU=a+OU=b+UID=7/CN=plain",
    "/C=DE/ST=Bayern/L=München/street=Weg 1/CN=Jörg/emailAddress=j@example.org",
    r'/title=Dr/serialNumber=12/CN= #a=b\+c;<d>"e\\f ',
]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return Stores(tmp_path_factory.mktemp("stores"))


@pytest.fixture
def serve(kind, stores, tmp_path):
    """Starts a server, and gives its secure port."""
    numbers = itertools.count()
    with ExitStack() as running:

        def start(ending="p12", more=None, kind=kind):
            port, directory = free_ports(), tmp_path / str(next(numbers))
            settings = {"secureClientPort": str(port), "secureClientPortAddress": HOST}
            settings |= NETTY | VERSIONS | stores.settings("server", ending) | (more or {})
            running.enter_context(Cluster(kind, directory, 1, settings))
            return port

        yield start


@pytest.fixture
def shell(tmp_path):
    """Runs one command of a shell, and gives the lines that it printed."""

    def run(program, port, settings, *command):
        file = tmp_path / "client.properties"
        write_config(file, {f"zookeeper.{k}": v for k, v in (SECURE_CLIENT | settings).items()})
        options = ["-server", f"localhost:{port}", "-client-configuration", str(file)]
        return finish([*program, *options, *command]).splitlines()

    return run


@pytest.fixture
def zabra_cli():
    if not programs.zabra():
        pytest.skip("set $ZABRA to test its shell")
    return programs.zabra_cli()


def finish(command, text=""):
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    streams = {"input": text, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env=environment, text=True, timeout=PATIENCE, **streams).stdout


def identities(lines):
    assert "Auth scheme: User" in lines, lines
    return sorted(line for line in lines if line.startswith(("ip: ", "x509: ")))


def probe(port, word, *options):
    return finish(["openssl", "s_client", "-quiet", "-connect", f"{HOST}:{port}", *options], word)


@pytest.mark.parametrize("ending", FORMATS)
def test_both_shells_log_in_with_stores_of_each_format(ending, serve, shell, stores, zabra_cli):
    port = serve(ending)
    for program in [programs.zk_cli(prompts=False), zabra_cli]:
        printed = shell(program, port, stores.settings("ann", ending), "whoami")
        assert identities(printed) == [f"ip: {HOST}", f"x509: {ANN}"]


@pytest.mark.parametrize(
    ("client_auth", "name"), [pytest.param("none", None, marks=pytest.mark.slow), ("want", "ann")]
)
def test_the_java_client_on_tls_1_2(client_auth, name, serve, shell, stores):
    suites = "TLS_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
    port = serve(more={"ssl.clientAuth": client_auth, "ssl.ciphersuites": suites})
    settings = stores.settings(name, "p12") | {"ssl.protocol": "TLSv1.2"}
    printed = shell(programs.zk_cli(prompts=False), port, settings, "whoami")
    assert identities(printed) == [f"ip: {HOST}"] + [f"x509: {ANN}"] * bool(name)


def test_subjects_are_written_as_stock_writes_them(serve, shell, stores, zabra_cli):
    ports = [serve(), serve(kind=Kind.STOCK)]
    for subject in SUBJECTS:
        stores.issue("odd", subject)
        settings = stores.settings("odd", "pem")
        ours, stocks = (identities(shell(zabra_cli, port, settings, "whoami")) for port in ports)
        assert ours == stocks
        assert len(ours) == 2


def test_a_chain_through_an_intermediate_authority(serve, shell, stores, zabra_cli):
    stores.issue("middle", "/CN=middle", extensions="basicConstraints=critical,CA:true")
    for name, usage in [("host", "serverAuth"), ("user", "clientAuth")]:
        extensions = f"subjectAltName=DNS:localhost\nextendedKeyUsage={usage}"
        stores.issue(name, f"/CN={name}", "middle", extensions)
    # As Java 8 and OpenSSL 1 encrypted it.
    ciphers = f"-certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1 -passout pass:{PASSWORD}"
    stores.openssl(f"pkcs12 -export -in host.crt -inkey host.key -out host.p12 {ciphers}")
    stores.encrypt("user", "-v2 aes-256-cbc")
    port = serve(more=stores.settings("host", "p12"))
    assert "x509: CN=user" in shell(zabra_cli, port, stores.settings("user", "pem"), "whoami")


@pytest.mark.parametrize("client_auth", ["none", "need"])
def test_kazoo(client_auth, serve, stores):
    port = serve("jks", {"ssl.clientAuth": client_auth})
    own = {"certfile": stores.path("ann.crt"), "keyfile": stores.path("ann.key")}
    own = own if client_auth == "need" else {}
    zk = KazooClient(f"localhost:{port}", use_ssl=True, ca=stores.path("trust.pem"), **own)
    zk.start(timeout=PATIENCE)
    try:
        value = bytes(range(256)) * 2000
        zk.create("/node", value, acl=[make_acl("auth", "", all=True)] if own else None)
        reads = [zk.get_async("/node") for _ in range(5)]
        assert [read.get(timeout=PATIENCE)[0] for read in reads] == [value] * 5
        assert zk.get_acls("/node")[0][0].id == (("x509", ANN) if own else ("world", "anyone"))
    finally:
        zk.stop()
        zk.close()


def test_probes_through_openssl(serve, stores):
    port = serve(more={"4lw.commands.whitelist": "ruok,srvr"})
    own = ["-cert", stores.path("ann.crt"), "-key", stores.path("ann.key")]
    for version, ending in itertools.product(["-tls1_2", "-tls1_3"], ["", "\n", "\r\n"]):
        assert probe(port, "ruok" + ending, version, *own).endswith("imok")
    assert "Mode: standalone" in probe(port, "srvr\n", *own)
    assert "alert" in probe(port, "ruok")


@pytest.mark.parametrize("ending", FORMATS)
def test_a_wrong_password_stops_the_start(ending, kind, serve, stores, tmp_path):
    if kind is Kind.STOCK:
        pytest.skip("stock starts, and then refuses every handshake")
    file = tmp_path / "password"
    more = {"ssl.keyStore.passwordPath": str(file)}
    file.write_text("not-the-word\n")
    with pytest.raises(ChildProcessError, match=rf"server\.{ending} .*password is wrong") as raised:
        serve(ending, more)
    assert PASSWORD not in str(raised.value)
    assert "not-the-word" not in str(raised.value)
    file.write_text(f"{PASSWORD}\n")
    serve(ending, more | {"ssl.keyStore.password": "overridden"})
