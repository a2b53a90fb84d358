---
requires_ansible: ">=2.16.0"
action_groups:
  host:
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
