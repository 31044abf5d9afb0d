"""Keys and certificates, made with `keytool` and `openssl` as operators make them."""

import subprocess
from pathlib import Path

PASSWORD = "open-sesame"
FORMATS = ("jks", "p12", "pem")
_QUICK_JVM = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-J-XX:-UsePerfData"]


class Stores:
    """The stores of `server` and `ann`, who sign for themselves, and `trust`, in every format.

    `trust` holds both certificates, and that of an authority which can `issue` more.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.generate("server", "CN=localhost", "RSA")
        self.generate("ann", r"CN=Ann\, the first, OU=Ops, O=Example, C=NZ", "EC")
        self.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt")
        for name in ["server", "ann", "ca"]:
            self.keytool(
                f"-importcert -noprompt -keystore trust.p12 -alias {name} -file {name}.crt"
            )
        self.join("trust.pem", "server.crt", "ann.crt", "ca.crt")
        for name in ["server", "ann", "trust"]:
            source = f"-srckeystore {name}.p12 -srcstorepass {PASSWORD}"
            self.keytool(f"-importkeystore {source} -destkeystore {name}.jks -deststoretype JKS")

    def generate(self, name: str, subject: str, algorithm: str) -> None:
        """Writes `name.p12`, and the same as `name.key` with `name.crt`, and as `name.pem`."""
        self.keytool(f"-genkeypair -keystore {name}.p12 -keyalg {algorithm} -dname", subject)
        unpack = f"pkcs12 -in {name}.p12 -passin pass:{PASSWORD}"
        self.openssl(f"{unpack} -nokeys -out {name}.crt")
        self.openssl(f"{unpack} -nocerts -nodes -out {name}.key")
        self.encrypt(name, "-v1 PBE-SHA1-3DES")

    def issue(self, name: str, subject: str, issuer: str = "ca", extensions: str = "") -> None:
        """Like `generate`, with no `name.p12`. `subject` is in OpenSSL's form."""
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        self.openssl(f"req {key} -utf8 -multivalue-rdn -out {name}.csr -subj", subject)
        sign = f"x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"
        (self.directory / "extensions").write_text(extensions)
        self.openssl(f"{sign} -out {name}.crt" + (" -extfile extensions" if extensions else ""))
        self.join(f"{name}.crt", f"{name}.crt", f"{issuer}.crt")
        self.encrypt(name, "-v1 PBE-SHA1-3DES")

    def encrypt(self, name: str, cipher: str) -> None:
        key = f"-in {name}.key -out {name}.pem -passout pass:{PASSWORD}"
        self.openssl(f"pkcs8 -topk8 {cipher} {key}")
        self.join(f"{name}.pem", f"{name}.pem", f"{name}.crt")

    def join(self, target: str, *sources: str) -> None:
        text = "".join((self.directory / source).read_text() for source in sources)
        (self.directory / target).write_text(text)

    def path(self, file: str) -> str:
        return str(self.directory / file)

    def settings(self, name: str | None, ending: str) -> dict[str, str]:
        """The keys that give `name`'s stores to a server or a client."""
        files = {"trustStore": "trust"} | ({"keyStore": name} if name else {})
        locations = {f"ssl.{s}.location": self.path(f"{n}.{ending}") for s, n in files.items()}
        return locations | {f"ssl.{store}.password": PASSWORD for store in files}

    def keytool(self, words: str, *more: str) -> None:
        self._run("keytool", *_QUICK_JVM, *words.split(), *more, "-storepass", PASSWORD)

    def openssl(self, words: str, *more: str) -> None:
        self._run("openssl", *words.split(), *more)

    def _run(self, *command: str) -> None:
        done = subprocess.run(command, cwd=self.directory, input="", capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"{command}: {done.stdout}{done.stderr}")
