"""A real MIT KDC and a CA for one lab, and the settings with which its daemons demand Kerberos and HTTPS."""

import datetime
import ipaddress
import json
import os
import shutil
import socket
import subprocess

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from ..host import TENANT_USER, YARN_USER
from ..requirements import require_program
from .processes import wait_for

REALM = "LAB.EXAMPLE"
_KDC_PORT = 8888
_PASSWORD = "lab keystore"
_KRB5_CONF = """\
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {realm} = {{
    kdc = {address}:{port}
    database_name = {directory}/database
    key_stash_file = {directory}/stash
  }}
[kdcdefaults]
  kdc_listen = {address}:{port}
  kdc_tcp_listen = {address}:{port}
[logging]
  kdc = FILE:{directory}/kdc.log
"""


class Authority:
    def __init__(self, path):
        self.path = path
        self._key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign("lab CA", self._key, x509.BasicConstraints(ca=True, path_length=0))
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def keystore(self, address):
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        encryption = serialization.BestAvailableEncryption(_PASSWORD.encode())
        return pkcs12.serialize_key_and_certificates(b"server", key, self._sign(address, key, names), None, encryption)

    def _sign(self, subject, key, extension):
        def name(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(name("lab CA"), name(subject), key.public_key(), serial, now - day, now + day)
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())


class Security:
    """A context manager, for as long as the KDC runs. `environment` has a ticket of the user `tenant`."""

    def __init__(self, directory, address):
        self.directory, self._address = directory / "security", address
        self.directory.mkdir()
        self.authority = Authority(self.directory / "ca.pem")
        self.krb5_conf = self.directory / "krb5.conf"
        self.krb5_conf.write_text(
            _KRB5_CONF.format(realm=REALM, address=address, port=_KDC_PORT, directory=self.directory)
        )
        self.environment = {"KRB5_CONFIG": str(self.krb5_conf), "KRB5CCNAME": f"FILE:{self.directory}/tenant.ticket"}

    def __enter__(self):
        self._run("kdb5_util", "krb5-kdc", "create", "-s", "-P", os.urandom(8).hex())
        self.tenants_keytab = self.keytab(self.directory / "tenant.keytab", "tenant")
        self._kdc = subprocess.Popen(
            [require_program("krb5kdc", "krb5-kdc"), "-n"], env=self._kdc_environment(), stderr=subprocess.DEVNULL
        )
        try:
            wait_for(self._listens, "the KDC", 20)
            self.log_in(self.environment["KRB5CCNAME"])
            keytab = self.keytab(self.directory / "admin.keytab", YARN_USER)
            self._run("kinit", "krb5-user", "-c", self.directory / "admin.ticket", "-k", "-t", keytab, YARN_USER)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._kdc.terminate()
        self._kdc.wait()

    def log_in(self, cache, *options):
        self._run("kinit", "krb5-user", *options, "-c", cache, "-k", "-t", self.tenants_keytab, "tenant")

    def admins_environment(self):
        for_java = f"JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf={self.krb5_conf}"
        return [f"KRB5CCNAME=FILE:{self.directory}/admin.ticket", for_java]

    def admin(self, requests):
        self._run("kadmin.local", "krb5-admin-server", input=requests)

    def keytab(self, path, *principals):
        path.parent.mkdir(parents=True, exist_ok=True)
        requests = "".join(f"addprinc -randkey {name}\nktadd -norandkey -k {path} {name}\n" for name in principals)
        self.admin(requests)
        shutil.chown(path, YARN_USER)
        return path

    def core_site(self):
        return {
            "hadoop.security.authentication": "kerberos",
            "hadoop.security.auth_to_local": (
                f"RULE:[2:$1](rm|nm)s/.*/{YARN_USER}/\nRULE:[1:$1](tenant)s/.*/{TENANT_USER}/\nDEFAULT"
            ),
        }

    def finding_resourcemanagers(self):
        return {"yarn.resourcemanager.principal": f"rm/_HOST@{REALM}", "yarn.http.policy": "HTTPS_ONLY"}

    def secure(self, host):
        # To its JVM every NodeManager's own name is localhost, while a ResourceManager goes by its address.
        own = f"{host.abbreviation}/{host.address if host.abbreviation == 'rm' else 'localhost'}"
        keytab = self.keytab(host.root / "etc/security/keytabs/yarn.keytab", f"HTTP/{host.address}", own)
        web = "hadoop.http.authentication"
        core = {
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            f"{web}.type": "kerberos",
            f"{web}.kerberos.principal": f"HTTP/{host.address}@{REALM}",
            f"{web}.kerberos.keytab": keytab,
        }
        host.set_properties(self.core_site() | core, "core-site.xml")
        site = {
            f"yarn.{host.role}.principal": f"{host.abbreviation}/_HOST@{REALM}",
            f"yarn.{host.role}.keytab": keytab,
            "yarn.acl.enable": "true",
            "yarn.admin.acl": YARN_USER,
        }
        if host.abbreviation == "nm":
            site["yarn.nodemanager.webapp.https.address"] = f"{host.address}:8044"
        host.set_properties(self.finding_resourcemanagers() | site)
        keystore = {
            "location": host.write("etc/security/keystore.p12", self.authority.keystore(host.address)),
            "type": "pkcs12",
            "password": _PASSWORD,
            "keypassword": _PASSWORD,
        }
        host.set_properties({f"ssl.server.keystore.{name}": each for name, each in keystore.items()}, "ssl-server.xml")
        host.variables |= {"gpufleet_ca_file": str(self.authority.path), "gpufleet_krb5_conf": str(self.krb5_conf)}
        host.security, host.url = self, f"https://{host.address}:{8090 if host.abbreviation == 'rm' else 8044}"

    def get(self, url):
        """As `rest.get`."""
        curl = ["curl", "-q", "-sf", "-m", "30", "--noproxy", "*", "--negotiate", "-u", ":", url]
        curl += ["--cacert", self.authority.path, "-H", "Accept: application/json"]
        output = subprocess.run(curl, env=os.environ | self.environment, capture_output=True).stdout
        return json.loads(output) if output.startswith(b"{") else None

    def _listens(self):
        with socket.socket() as client:
            return client.connect_ex((self._address, _KDC_PORT)) == 0

    def _kdc_environment(self):
        return self.environment | {"KRB5_KDC_PROFILE": str(self.krb5_conf)}

    def _run(self, program, package, *arguments, **keywords):
        command = [require_program(program, package), *arguments]
        done = subprocess.run(command, env=self._kdc_environment(), capture_output=True, text=True, **keywords)
        assert done.returncode == 0, done.stderr
