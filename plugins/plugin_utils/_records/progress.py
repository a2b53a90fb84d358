"""How far a rollout has got with one node."""

from __future__ import annotations

from dataclasses import dataclass

# What a rollout has come to on a node, once it is over there.
DONE, SKIPPED = "done", "skipped"
# The rollout in which a repair reboots a node. No rollout of a user's can have this name.
REPAIR_ROLLOUT = "GPU repair"


class Stage:
    """The stages of a node, in their order. Each is entered before its act."""

    EMPTYING, TASKS, AFTER_TASKS, REBOOTING = "emptying", "tasks", "after-tasks", "rebooting"
    AFTER_REBOOT, RETURNING, FAILED = "after-reboot", "returning", "failed"


@dataclass(frozen=True)
class Holder:
    """The run that is carrying out a node's step. No other run acts on that node meanwhile."""

    run: str
    expires: int
    # Its controller's boot and process namespace, and its process there. By these a later run can tell that it is dead.
    controller: str = ""
    pid: int = 0
    started: str = ""


@dataclass(frozen=True)
class Progress:
    rollout: str
    stage: str
    # When the stage began.
    since: int
    # How often the tasks have begun. With 0, nothing on the node has been touched.
    attempts: int = 0
    # The boot in which they last began, and whether they have passed.
    boot: str = ""
    have_tasks_passed: bool = False
    # gpufleet_maintain_reboot, as it was after the tasks.
    wants_reboot: bool | None = None
    # Whether a DataNode ran before the tasks, which must then run again.
    has_datanode: bool = False
    # It stops the rollout, and stays during a further attempt.
    failure: str | None = None
    # What the rollout comes to on this node once it has returned. With none, its turn comes again.
    outcome: str | None = None
    holder: Holder | None = None
