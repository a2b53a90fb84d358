"""The keytab and the CA that a task was given, and those of the daemon where it was given none."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._cluster.access import Access
from .._ansible.options import Options
from .._hadoop.configuration import Configuration, Jvm
from .._hadoop.web_addresses import uses_kerberos


def chosen_access(options: Options) -> Access:
    return Access(
        uses_kerberos=bool(options.get("keytab")),
        keytab=options.get("keytab"),
        principal=options.get("principal"),
        krb5_conf=options.get("krb5_conf"),
        ca_file=options.get("ca_file"),
        validate_certs=options.get("validate_certs", True),
    )


def daemons_access(chosen: Access, daemon: str, config: Configuration, jvm: Jvm, host: str) -> Access:
    """Work out how to log in and whom to trust, from the daemon's own settings.

    `daemon` is as in Hadoop's settings. The keytab that these name is only ever read as the daemon's user.
    """
    own_conf = jvm.system_properties.get("java.security.krb5.conf") or jvm.env.get("KRB5_CONFIG")
    access = replace(chosen, host=host, krb5_conf=chosen.krb5_conf or own_conf)
    if chosen.keytab or not uses_kerberos(config):
        return access
    return replace(
        access,
        uses_kerberos=True,
        keytab=config.trimmed(f"yarn.{daemon}.keytab") or "/etc/krb5.keytab",
        principal=chosen.principal or config.trimmed(f"yarn.{daemon}.principal"),
    )
