"""Faults injected into playbook runs on real daemons. See docs/faults.md."""
