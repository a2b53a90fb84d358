"""The controller's steps in a run of `heal`, and its switch."""

from __future__ import annotations

import json
from dataclasses import replace

from ...module_utils._shell import excerpt
from .._ansible.options import Options
from .._ledger.budget import Share
from .._ledger.draft import LedgerDraft, LedgerUpdate, Run
from .._out_of_service import operation
from .._out_of_service.run_state import RunState, complaint
from .._output.results import Result
from .._records.documents import pack, unpack
from .._records.node import operators_mark
from .planner import Decision, Guards, note_attempt, plan_heal, resume
from .report import Report, heal_report
from .sweep import Sweep


class Healing:
    def __init__(self, state: RunState, options: Options, *, dry_run: bool) -> None:
        self.state, self.options, self.dry_run = state, options, dry_run
        self.guards = Guards(
            budget=Share.parse("max_unavailable", options["max_unavailable"]),
            max_restarts=options["heal_max_restarts"],
            breaker=Share.parse("heal_breaker", options["heal_breaker"]),
            breaker_seconds=options["heal_breaker_seconds"],
            allow_last_gpu=options["heal_allow_last_gpu"],
        )

    def _sweeps(self) -> tuple[dict[str, Sweep], dict[str, str]]:
        results = {
            str(name): self.state.of_host(name, "__heal_sweep")
            for name in self.state.variables["ansible_play_hosts_all"]
        }
        sweeps = {name: unpack(Sweep, result["sweep"]) for name, result in results.items() if "sweep" in result}
        return sweeps, {name: excerpt(complaint(result), 300) for name, result in results.items() if name not in sweeps}

    def preview(self) -> Result:
        """Without the lock, which a healthy fleet never needs."""
        begun, (sweeps, unswept) = operation.begin(self.state, self.options), self._sweeps()
        acts = not self.dry_run and any(sweep.policy.is_enabled for sweep in sweeps.values())
        draft = LedgerDraft(self.state.cluster("read"), unpack(Run, begun["run"]))
        decisions = plan_heal(
            draft, sweeps, self.guards, as_if_enabled=not any(each.policy.is_enabled for each in sweeps.values())
        )
        remarks = {name: sweep.remarks for name, sweep in sweeps.items() if sweep.remarks}
        report = heal_report(draft, self.guards.budget, decisions, remarks, unswept, len(sweeps)) | {"acted": acts}
        expired = [name for name in begun["expired"] if name not in sweeps and name not in unswept]
        has_work = bool(draft.approved or expired or any(write.ledger for write in draft.update().writes.values()))
        return begun | {"expired": expired, "has_work": acts and has_work, "report": pack(json.dumps(report))}

    def claim(self) -> Result:
        sweeps, decisions = self._sweeps()[0], list[Decision]()
        result, decision = self.state.decide(lambda draft: decisions.extend(plan_heal(draft, sweeps, self.guards)))
        # Also where nothing is granted, since the report is made from the ledger as the settling leaves it.
        return operation.with_orders(result, decision, self.options) | {
            "steps": pack(decisions),
            "has_grants": not result["refusal"],
        }

    def settle(self) -> Result:
        state, report = self.state, self._previewed()
        decisions = unpack(tuple[Decision, ...], state.result("claim")["steps"])
        approved, failure = unpack(LedgerUpdate, state.result("claim")["decision"]).approved, state.write_failure()
        errors = {name: failure or state.failure_of(name) for name in approved}

        def plan(draft: LedgerDraft) -> None:
            operation.settle_grants(state, draft)
            for name, each in approved.items():
                # A host that could not be reached was not restarted either.
                if not (failure or state.done(name).get("unreachable")):
                    note_attempt(draft, each.host, errors[name] and excerpt(errors[name] or "", 300))
            report.update(
                heal_report(
                    draft, self.guards.budget, decisions, report["remarks"], report["not_swept"], report["swept"]
                )
            )

        result = state.decide(plan)[0]
        for step in report["steps"]:
            step["error"] = None if step["withheld"] else errors.get(step["host"])
            if (
                pending := step["kind"] in ("fence", "repair")
                and not step["withheld"]
                and state.done(step["host"]).get("pending")
            ):
                step["text"] += f" (pending: {pending})"
        return result | {"earlier_failure": failure, "report": pack(json.dumps(report))}

    def _previewed(self) -> Report:
        report: Report = json.loads(unpack(str, self.state.result("run")["report"]))
        return report

    def outcome(self) -> tuple[Report, list[str]]:
        if not self.state.result("run")["has_work"]:
            return self._previewed(), []
        errors, settled = operation.outcome(self.state)[1], self.state.result("settled")
        if "report" in settled:
            return json.loads(unpack(str, settled["report"])), errors
        return self._previewed() | {"acted": False}, errors


def flip_switch(state: RunState, options: Options) -> Result:
    def plan(draft: LedgerDraft) -> None:
        switch = draft.switch
        if options["action"] == "pause_heal":
            mark = operators_mark(draft.run.by, draft.now, options["reason"])
            draft.set_switch(replace(switch, paused=switch.paused or mark))
            draft.notes.append(("heal", "it is paused for the whole cluster"))
        else:
            resume(draft)
            draft.notes.append(("heal", "it is not paused, and its breaker is reset"))

    return operation.with_orders(*state.decide(plan), options)
