---
requires_ansible: ">=2.16.0"
action_groups:
  host:
    - _apply_change
    - _audit_cluster
    - _claim_heal
    - _claim_rollout
    - _claim_targets
    - _observe_target
    - _release_heal
    - _release_rollout
    - _release_targets
    - _safe_mode_cluster
    - audit_info
    - audit_rm_info
    - cluster_info
    - config_info
    - gpu_facts
    - node_service
    - nodemanager_config
    - nodemanager_facts
    - nodemanager_restart
    - resourcemanager_config
    - safe_mode
