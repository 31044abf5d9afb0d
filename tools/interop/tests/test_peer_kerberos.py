"""Members that know each other through Kerberos, over TLS with stores from keytool."""

import subprocess
from contextlib import closing

import pytest

from interop.differential.connection import Connection
from interop.differential.protocol import Code
from interop.differential.requests import create, exists, sync
from interop.kerberos import Kdc, jaas_file
from interop.servers import HOST, Cluster, Kind, Server, free_ports, wait_for

MEMBER = "zkquorum/localhost"


def tls_settings(directory):
    """One self-signed certificate, which is also all that is trusted."""
    keys, trust, password = directory / "keys.p12", directory / "trust.pem", "changeit"
    keytool = ["keytool", "-J-XX:TieredStopAtLevel=1", "-keystore", keys, "-storepass", password]
    names = ["-dname", "CN=member", "-ext", f"SAN=dns:localhost,ip:{HOST}"]
    subprocess.run([*keytool, "-genkeypair", "-keyalg", "EC", *names], check=True)
    subprocess.run([*keytool, "-exportcert", "-rfc", "-file", trust], check=True)
    return {
        "sslQuorum": "true",
        "ssl.quorum.keyStore.location": str(keys),
        "ssl.quorum.keyStore.password": password,
        "ssl.quorum.trustStore.location": str(trust),
    }


def succeeds(server, request):
    with closing(Connection(server.port)) as zk:
        zk.greet(30_000)
        return zk.exchange([sync(), request], int)[-1].code == Code.OK


def test_members_survive_failover_and_refuse_principals_of_other_hosts(kind, tmp_path, monkeypatch):
    if kind is Kind.STOCK:
        pytest.skip("it reads Zabra's log")
    with Kdc(tmp_path / "kdc") as kdc:
        for name, value in kdc.environment.items():
            monkeypatch.setenv(name, value)

        def logs_in_as(principal):
            sections = kdc.section("QuorumServer", MEMBER), kdc.section("QuorumLearner", principal)
            return jaas_file(tmp_path / f"{principal.replace('/', '_')}.jaas", *sections)

        def line():
            return f"localhost:{free_ports()}:{free_ports()}"

        settings = tls_settings(tmp_path) | {
            **{f"server.{n}": line() for n in (127, 128, 129)},
            # With this, nothing but its credentials keeps a server out.
            "reconfigEnabled": "true",
            "quorum.auth.enableSasl": "true",
            "quorum.auth.learnerRequireSasl": "true",
            "quorum.auth.serverRequireSasl": "true",
            "quorum.auth.kerberos.servicePrincipal": "zkquorum/_HOST",
        }
        with Cluster(kind, tmp_path, 3, settings | logs_in_as(MEMBER)) as cluster:
            assert succeeds(cluster.follower(), create("/before"))
            victim = cluster.kill_leader()
            assert succeeds(cluster.follower(), create("/after"))
            cluster.heal()
            assert succeeds(victim, exists("/after"))

            def launch(myid, principal):
                own = settings | logs_in_as(principal) | {f"server.{myid}": line()}
                cluster.members.append(Server(kind, tmp_path / str(myid), myid, own))
                cluster.members[-1].start()
                return cluster.members[-1]

            logs = [member.directory / "output.log" for member in cluster.members]
            for myid, principal in enumerate(["zkquorum", "zkquorum/elsewhere.test"], 1):
                outsider = launch(myid, principal)
                refusal = f'"{principal}@{kdc.realm}" does not name a member\'s host'
                wait_for(refusal, lambda text=refusal: all(text in log.read_text() for log in logs))
                assert outsider.mode() is None
                outsider.kill()

            joiner = launch(3, MEMBER)
            wait_for("a joiner with a member's principal to serve", joiner.mode)
            assert succeeds(joiner, exists("/before"))
