"""Forget: drops retired nodes from the ledger. No worker is visited, since they may have left the inventory."""

from __future__ import annotations

from ...module_utils._shell import excerpt
from .._ansible.display import show
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.cluster_ledger import ClusterLedger
from .._ledger.draft import LedgerDraft
from .._output.artifact import of_changes, published, slice_name
from .._output.capacity import out_of_service_line
from .._output.lines import WARNING, grouped
from .._output.results import Refusal, Result
from .._records.ledger import Entry
from .targets import target_patterns


def forget_nodes(play: Play, options: Options) -> Result:
    names, ledger = target_patterns(options), ClusterLedger(play)
    run = ledger.begin_run(options)
    ledger.visit_expired_claims(run, ())
    with ledger.locked(run) as draft:
        for name in names:
            _forget_node(draft, name)
    verb = "would be" if play.is_check_mode else "is"
    show([("", None), *grouped([(name, f"it {verb} no longer in the ledger") for name in names], "")])
    show(grouped(draft.notes, WARNING))
    show([out_of_service_line(draft.working_gpus_out(), is_plan=play.is_check_mode), ("", None)])
    artifact = published("forget", of_changes({}, failed=False), slice_name(play.hosts, is_sliced=options["sliced"]))
    return play.conclude(artifact=artifact) | {"changed": draft.is_deliberate}


def _forget_node(draft: LedgerDraft, name: str) -> None:
    """Drop the node that has this name in the ledger, or at the ResourceManager."""
    known = {host: entry.name for host, entry in draft.entries.items() if entry.name}
    hosts = [host for host, own in known.items() if name in (host, own)]
    if not hosts and not any(name in (host, entry.was) for host, entry in draft.entries.items()):
        told = excerpt(", ".join(sorted(known.values())), 600) or "none"
        raise Refusal(f"the ledger has no node {name}. It has: {told}")
    for host in hosts:
        if draft.cluster.state_of(host).is_live:
            raise Refusal(f"{name} is {draft.cluster.state_of(host)} at the ResourceManager; drain it first")
        draft.is_deliberate = True
        draft.put(host, Entry(was=known[host]))
        if host in draft.cluster.excluded_by_us:
            draft.notes.append((name, "it stays in the exclude file"))
