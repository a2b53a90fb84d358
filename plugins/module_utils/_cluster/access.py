"""How curl and `yarn` get in to a secured cluster: a Kerberos login, and the site's CA."""

from __future__ import annotations

from dataclasses import dataclass

LOGIN_FAILED = "gpufleet-login: "

# KEYTAB PRINCIPAL HOST ON-FAILURE COMMAND...
# Each command gets a new ticket, so none expires under a long wait. The cache is unlinked before the command starts,
# which reaches it by a descriptor: nothing is left behind, however the command ends.
_LOGIN = f"""
keytab=$1 wanted=$2 host=$3 on_failure=$4 private=''
shift 4
principal=$(klist -k "$keytab" 2>/dev/null | wanted=$wanted host=$host awk '
    BEGIN {{ wanted = ENVIRON["wanted"]; gsub(/[^A-Za-z0-9_@-]/, "[&]", wanted); sub(/_HOST/, "[^@]*", wanted) }}
    NR < 4 || (wanted == "" ? $2 ~ /^HTTP[/]/ : $2 !~ "^" wanted "(@.*)?$") {{ next }}
    chosen == "" || index($2, "/" ENVIRON["host"] "@") {{ chosen = $2 }}
    END {{ print chosen }}')
export KRB5CCNAME=MEMORY:
if ! said=$(test -r "$keytab" || ! echo "$(id -nu) cannot read it") ||
    ! said=$(test -n "$principal" || ! command -v klist >/dev/null || ! echo "it has no key for ${{wanted:-anyone}}") ||
    ! private=$(mktemp -d) || ! said=$(kinit -c "$private/ticket" -k -t "$keytab" -- "$principal" 2>&1 </dev/null); then
    rm -rf "$private"
    echo "{LOGIN_FAILED}no ticket from $keytab: $said" >&2
    "$on_failure" || exit
else
    exec 7<"$private/ticket"
    rm -rf "$private"
    KRB5CCNAME=FILE:/dev/fd/7
fi
exec "$@"
"""


@dataclass(frozen=True)
class Access:
    uses_kerberos: bool = False
    # Without one, the user's own ticket serves.
    keytab: str | None = None
    # It may have _HOST in it. By default the keytab's first.
    principal: str | None = None
    # Of several that match, the principal of this host is taken.
    host: str = ""
    krb5_conf: str | None = None
    ca_file: str | None = None
    validate_certs: bool = True

    def login(self, *, is_required: bool) -> list[str]:
        """Give the words to put before a command."""
        words = []
        if self.uses_kerberos and self.krb5_conf:
            # Java does not look at the first, and hadoop-env.sh may overwrite HADOOP_OPTS.
            for_java = f'JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf="{self.krb5_conf}"'
            words += ["env", f"KRB5_CONFIG={self.krb5_conf}", for_java]
        if self.uses_kerberos and self.keytab:
            on_failure = "false" if is_required else "true"
            words += ["sh", "-c", _LOGIN, "login", self.keytab, self.principal or "", self.host.lower(), on_failure]
        return words

    def curl(self, program: tuple[str, ...] = ("curl",)) -> list[str]:
        """Give the words that call curl with this access.

        A cluster with Kerberos may leave its web servers open, so a failed login does not stop the request.
        """
        return [
            *self.login(is_required=False),
            *(*program, "-q", "--silent", "--globoff", "--noproxy", "*", "--proto", "=http,https"),
            *(("--negotiate", "--user", ":") if self.uses_kerberos else ()),
            *(("--cacert", self.ca_file) if self.ca_file else ()),
            *(() if self.validate_certs else ("--insecure",)),
        ]
