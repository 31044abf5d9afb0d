"""A real KDC on loopback, and the JAAS sections that use it or a password."""

import os
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from interop import programs
from interop.servers import HOST, free_ports, wait_for

# Names stay as they are written, so that nothing is looked up in DNS.
_KRB5_CONF = """\
[libdefaults]
default_realm = {realm}
default_ccache_name = FILE:{directory}/tickets
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
    kdc = {address}
}}
"""
_KDC_CONF = """\
[kdcdefaults]
kdc_listen = {address}
kdc_tcp_listen = {address}

[realms]
{realm} = {{
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
}}

[logging]
default = FILE:{directory}/kdc.log
"""


class Kdc:
    """It keeps every file in `directory`, needs no privileges, and runs inside a `with`."""

    def __init__(self, directory: Path, realm: str = "ZABRA.TEST") -> None:
        self.directory = directory
        self.realm = realm
        self.port = free_ports()
        self.krb5_conf = directory / "krb5.conf"
        self.environment = {
            "KRB5_CONFIG": str(self.krb5_conf),
            "KRB5_KDC_PROFILE": str(directory / "kdc.conf"),
            "KRB5CCNAME": f"FILE:{directory}/tickets",
            "KRB5RCACHEDIR": str(directory),
        }
        """For any program that is to use this KDC, but for a JVM."""
        self.settings = {"java.security.krb5.conf": str(self.krb5_conf)}
        """The same for a JVM or a server."""
        self._environment = {
            **os.environ,
            **self.environment,
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
        }

        directory.mkdir(parents=True, exist_ok=True)
        values = {"realm": realm, "directory": directory, "address": f"{HOST}:{self.port}"}
        self.krb5_conf.write_text(_KRB5_CONF.format_map(values))
        (directory / "kdc.conf").write_text(_KDC_CONF.format_map(values))
        self.run("kdb5_util", "create", "-s", "-P", "master")

    def __enter__(self) -> Self:
        command = [*programs.TETHER, "krb5kdc", "-n"]
        self._process = subprocess.Popen(command, env=self._environment)
        wait_for("the KDC to listen", self._listens)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def _listens(self) -> bool:
        if self._process.poll() is not None:
            raise ChildProcessError(f"the KDC ended: read {self.directory}/kdc.log")
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def run(self, *command: str) -> None:
        subprocess.run(command, env=self._environment, check=True, stdout=subprocess.DEVNULL)

    def keytab(self, principal: str) -> Path:
        """Of a principal such as `zookeeper/localhost`, which is made at the first call."""
        keytab = self.directory / f"{principal.replace('/', '_')}.keytab"
        if not keytab.exists():
            self.run("kadmin.local", "addprinc", "-randkey", "-clearpolicy", principal)
            self.run("kadmin.local", "ktadd", "-k", str(keytab), principal)
        return keytab

    def kinit(self, principal: str) -> None:
        """Fills the ticket cache that `environment` names."""
        self.run("kinit", "-kt", str(self.keytab(principal)), principal)

    def section(self, name: str, principal: str) -> str:
        """A JAAS section that logs in, or takes logins, with the principal's keytab."""
        return kerberos_section(
            name,
            useKeyTab="true",
            storeKey="true",
            keyTab=str(self.keytab(principal)),
            principal=f"{principal}@{self.realm}",
        )


def kerberos_section(name: str, **options: str) -> str:
    return _section(name, "com.sun.security.auth.module.Krb5LoginModule", options)


def digest_section(name: str, **options: str) -> str:
    """With `user_NAME` for each user of a server, or `username` and `password` for a client."""
    return _section(name, "org.apache.zookeeper.server.auth.DigestLoginModule", options)


def _section(name: str, module: str, options: Mapping[str, str]) -> str:
    lines = "".join(f'\n        {key}="{value}"' for key, value in options.items())
    return f"{name} {{\n    {module} required{lines};\n}};\n"


def jaas_file(path: Path, *sections: str) -> dict[str, str]:
    """Writes the file, and gives the setting that names it."""
    path.write_text("".join(sections), encoding="utf-8")
    return {"java.security.auth.login.config": str(path)}
