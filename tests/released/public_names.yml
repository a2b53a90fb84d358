---
# The public names of the first release. Add to this file at each release, and never take from it.
playbooks:
  [add_resourcemanagers, audit, check_config, configure, drain, fence, forget, heal, mark_unhealthy, pause_heal,
   restore, resume_heal, safe_mode]
role_tasks:
  [audit/main, configure/empty, configure/main, configure/worker, drain/main, fence/main, forget/main, heal/main,
   heal/pause, heal/resume, mark_unhealthy/main, restore/main, safe_mode/main]
filters: [device_list, smi_facts]
rules:
  [calculator-not-dominant, cgroup-devices-missing, cgroup-hierarchy-lost-at-boot, cgroup-hierarchy-unwritable,
   client-gpu-type-undeclared, config-not-found, config-unreadable, configure-unfinished, daemon-ambiguous,
   daemon-look-alike, device-list-empty, device-list-entry-ignored, device-list-malformed, device-list-misnumbered,
   device-list-stale, discovery-failed, discovery-near-limit, discovery-path-fragile, discovery-path-wrong,
   discovery-program-replaceable, discovery-slow, docker-gpu-incomplete, docker-plugin-unknown,
   exclude-file-unreadable, exclude-file-unset, exclude-files-differ, executor-cfg-syntax, executor-cfg-unread,
   executor-cgroups-differ, executor-check-failed, executor-class-unknown, executor-gpu-module-off,
   executor-group-differs, executor-minors-incomplete, executor-missing, executor-permissions, failed-gpu-offered,
   failed-gpu-withheld, fence-pending, fence-undone, gpu-count-differs, gpu-degraded, gpu-failed, gpu-health-unknown,
   gpu-limit-too-low, gpu-notice, gpus-missing, gpus-not-isolated, gpus-not-offered, hadoop-version-untested,
   host-gpu-fault, host-not-audited, host-unreachable, isolation-broken, isolation-unchecked, mark-not-in-force,
   mig-enabled, no-usable-gpus, node-gpu-type-undeclared, node-not-in-inventory, node-not-registered,
   node-out-of-service, nodemanager-unreadable, phantom-gpus, placeholder-left, plugin-unknown, queue-gpu-name-wrong,
   queues-invalid, recovery-dir-unwritable, recovery-incomplete, recovery-needs-port, resource-type-invalid,
   resource-type-undeclared, restart-pending, rm-drift, rm-gpu-type-undeclared, rm-several-active, rm-standby-down,
   rm-unavailable, rm-unreadable, safe-mode-abandoned, safe-mode-on, safe-mode-stuck, setting-defined-twice,
   setting-drift, setting-invalid, setting-name-unknown, start-unknown, static-count-beside-plugin,
   unit-kills-containers, unlisted-gpu-open, version-drift]
signals:
  [compute-prohibited, core-value-error, driver-library-missing, driver-mismatch, driver-not-loaded, ecc-contained,
   ecc-correctable, ecc-lifetime, ecc-uncorrectable, fabric-manager-down, fabric-not-ready, fabric-starting,
   fabric-unhealthy, gpu-lost, gpu-missing, gpu-off-bus, gpu-unreadable, gpus-missing, gpus-unexpected, gsp-hang,
   hardware-slowdown, inforom-corrupt, kernel-log-partial, kernel-log-unreadable, memory-repair-pending,
   memory-unrepairable, mode-change-pending, nvidia-smi-missing, nvidia-smi-not-roots, nvidia-smi-stuck,
   nvidia-smi-timeout, nvidia-smi-unreadable, nvlink-inactive, nvswitch-error, nvswitch-fatal,
   page-retirement-pending, pcie-narrow, pcie-replays, persistence-off, power-or-interrupt-fault,
   process-without-container, reboot-required, recovery-action-other, reset-required, retired-pages-limit,
   retired-pages-many, row-remap-failed, row-remap-pending, sram-threshold-exceeded, too-hot, value-error,
   vbios-differs]
variables:
  gpufleet_nodemanagers: {type: str, default: nodemanagers}
  gpufleet_resourcemanagers: {type: str, default: resourcemanagers}
  gpufleet_resourcemanager_hosts: {type: raw}
  gpufleet_allow_calculator_change: {type: bool, default: false}
  gpufleet_allow_executor_change: {type: bool, default: false}
  gpufleet_allow_killing_containers: {type: bool, default: false}
  gpufleet_batch_size: {type: str, default: 10%}
  gpufleet_ca_file: {type: str}
  gpufleet_canary_tasks: {type: path}
  gpufleet_check_isolation: {type: bool, default: false}
  gpufleet_claim_seconds: {type: int, default: 1800}
  gpufleet_client_conf_dir: {type: str}
  gpufleet_conf_dir: {type: str}
  gpufleet_config_dir: {type: path, required: true}
  gpufleet_daemons:
    type: list
    choices: [nodemanager, resourcemanager]
  gpufleet_disabled_rules:
    type: list
    default: []
  gpufleet_drain_deadline: {type: int}
  gpufleet_drain_wait: {type: int, default: 0}
  gpufleet_driver_wait: {type: int, default: 120}
  gpufleet_empty_nodes: {type: bool, default: false}
  gpufleet_end_holder: {type: bool, default: false}
  gpufleet_executor_cfg: {type: str}
  gpufleet_expected_gpus: {type: int}
  gpufleet_expected_nvlinks: {type: int}
  gpufleet_expected_pcie_width: {type: int}
  gpufleet_fail_on:
    type: str
    default: error
    choices: [error, warning, never]
  gpufleet_force: {type: bool, default: false}
  gpufleet_gpus: {type: list}
  gpufleet_hadoop_version: {type: str}
  gpufleet_heal_allow_last_gpu: {type: bool, default: false}
  gpufleet_heal_breaker: {type: str, default: 10%}
  gpufleet_heal_breaker_seconds: {type: int, default: 3600}
  gpufleet_heal_clean_seconds: {type: int, default: 540}
  gpufleet_heal_clean_sweeps: {type: int, default: 3}
  gpufleet_heal_confirm_seconds: {type: int, default: 540}
  gpufleet_heal_confirm_sweeps: {type: int, default: 3}
  gpufleet_heal_enabled: {type: bool, default: false}
  gpufleet_heal_max_restarts: {type: int, default: 5}
  gpufleet_heal_on_host_fault:
    type: str
    default: withdraw
    choices: [withdraw, drain, unhealthy]
  gpufleet_heal_repeats: {type: int, default: 3}
  gpufleet_host_root: {type: str, default: /}
  gpufleet_isolation: {type: bool, default: true}
  gpufleet_keytab: {type: str}
  gpufleet_krb5_conf: {type: str}
  gpufleet_maintenance: {type: bool, default: false}
  gpufleet_manage_config: {type: bool}
  gpufleet_max_unavailable: {type: str, default: 10%}
  gpufleet_metrics_dir: {type: str}
  gpufleet_nm_port: {type: int, default: 45454}
  gpufleet_nm_start_command: {type: str}
  gpufleet_nm_stop_command: {type: str}
  gpufleet_nm_unit: {type: str}
  gpufleet_node_resources:
    type: dict
    default: {}
  gpufleet_nvidia_smi: {type: str}
  gpufleet_principal: {type: str}
  gpufleet_probe_timeout: {type: int, default: 60}
  gpufleet_properties:
    type: dict
    default: {}
  gpufleet_reason: {type: str}
  gpufleet_recovery_dir: {type: str}
  gpufleet_report_dir: {type: path, default: gpufleet-report}
  gpufleet_reserved_gpus: {type: list}
  gpufleet_resource_types:
    type: list
    default: []
  gpufleet_restart_timeout: {type: int, default: 180}
  gpufleet_restore:
    type: list
    default: [fence, drain, unhealthy]
    choices: [fence, drain, unhealthy]
  gpufleet_rm_properties:
    type: dict
    default: {}
  gpufleet_rm_python: {type: str, default: /usr/bin/python3}
  gpufleet_rm_start_command: {type: str}
  gpufleet_rm_stop_command: {type: str}
  gpufleet_rm_unit: {type: str}
  gpufleet_rm_url: {type: list}
  gpufleet_safe_mode:
    type: str
    default: get
    choices: [get, enter, leave, wait, restart, arm, disarm]
  gpufleet_safe_mode_startup_wait: {type: int, default: 60}
  gpufleet_safe_mode_threshold: {type: raw}
  gpufleet_safe_mode_timeout: {type: int}
  gpufleet_signal_verdicts:
    type: dict
    default: {}
  gpufleet_sliced: {type: bool, default: false}
  gpufleet_start_stopped: {type: bool, default: false}
  gpufleet_state:
    type: str
    default: present
    choices: [present, absent]
  gpufleet_state_dir: {type: str, default: /var/lib/gpufleet}
  gpufleet_target: {type: list}
  gpufleet_validate_certs: {type: bool, default: true}
  gpufleet_xid_verdicts:
    type: dict
    default: {}
  gpufleet_yarn_command: {type: str}
  gpufleet_yarn_user: {type: str}
inventory_options:
  plugin:
    type: str
    choices: [gpufleet.yarn.cluster]
    required: true
  rm_url: {type: list, required: true}
  http_user: {type: str}
  keytab: {type: path}
  keytab_base64: {type: str}
  principal: {type: str}
  krb5_conf: {type: path}
  ca_file: {type: path}
  validate_certs: {type: bool, default: true}
  sweep: {type: bool, default: false}
  transport:
    type: str
    default: paramiko
    choices: [paramiko, ssh]
  forks: {type: int, default: 32}
  host_key_checking: {type: bool, default: true}
  known_hosts: {type: list}
options:
  audit_info:
    [ca_file, check_isolation, client_conf_dir, compact, conf_dir, disabled_rules, executor_cfg, expected_gpus,
     expected_nvlinks, expected_pcie_width, hadoop_version, host_root, isolation, keytab, krb5_conf, nm_start_command,
     nm_stop_command, nm_unit, nvidia_smi, principal, probe_timeout, signal_verdicts, state_dir, validate_certs,
     xid_verdicts, yarn_user]
  audit_report: [fail_on, registered_as, report_dir, resourcemanagers, rm_url, sliced]
  audit_rm_info:
    [ca_file, compact, conf_dir, disabled_rules, hadoop_version, host_root, keytab, krb5_conf, principal,
     probe_timeout, rm_unit, rm_url, state_dir, validate_certs, yarn_user]
  check_config: [config_dir, daemons, disabled_rules, fail_on, hadoop_version, isolation]
  cluster_info:
    [ca_file, conf_dir, host_root, keytab, krb5_conf, live_maximum, principal, probe_timeout, rm_unit, rm_url,
     validate_certs, yarn_user]
  config_info: [conf_dir, env, files, host_root, keys, nm_unit, probe_timeout, system_properties, yarn_user]
  gpu_facts:
    [expected_gpus, expected_nvlinks, expected_pcie_width, host_root, nvidia_smi, probe_timeout, signal_verdicts,
     xid_verdicts]
  node_service:
    [action, allow_killing_containers, ca_file, conf_dir, driver_wait, end_holder, executor_cfg, expected_gpus,
     expected_nvlinks, expected_pcie_width, force, gpus, hadoop_version, host_root, keytab, krb5_conf, manage_config,
     nm_start_command, nm_stop_command, nm_unit, nvidia_smi, order, plan_only, principal, probe_timeout, reason,
     restart_timeout, restore, rm_url, signal_verdicts, start_stopped, state_dir, until, validate_certs, xid_verdicts,
     yarn_command, yarn_user]
  nodemanager_config:
    [allow_executor_change, allow_killing_containers, ca_file, conf_dir, driver_wait, executor_cfg, expected_gpus,
     expected_nvlinks, expected_pcie_width, hadoop_version, host_root, isolation, keytab, krb5_conf, manage_config,
     nm_port, nm_start_command, nm_stop_command, nm_unit, node_resources, nvidia_smi, order, plan_only, principal,
     probe_timeout, properties, recovery_dir, reserved_gpus, resource_types, restart_timeout, rm_knows_gpus, rm_url,
     signal_verdicts, start_stopped, state, state_dir, validate_certs, xid_verdicts, yarn_command, yarn_user]
  nodemanager_facts:
    [ca_file, conf_dir, executor_cfg, hadoop_version, host_root, keytab, krb5_conf, nm_start_command, nm_stop_command,
     nm_unit, nvidia_smi, principal, probe_timeout, state_dir, validate_certs, yarn_user]
  nodemanager_restart:
    [allow_killing_containers, ca_file, conf_dir, executor_cfg, expected_gpus, expected_nvlinks, expected_pcie_width,
     hadoop_version, host_root, keytab, krb5_conf, nm_start_command, nm_stop_command, nm_unit, nvidia_smi, principal,
     probe_timeout, restart_timeout, rm_url, signal_verdicts, state_dir, validate_certs, xid_verdicts, yarn_command,
     yarn_user]
  resourcemanager_config:
    [allow_calculator_change, ca_file, conf_dir, hadoop_version, host_root, keytab, krb5_conf, largest_node,
     manage_config, plan_only, principal, probe_timeout, resource_types, restart_timeout, rm_properties, rm_python,
     rm_start_command, rm_stop_command, rm_unit, rm_url, start_stopped, state_dir, validate_certs, workers_types,
     yarn_command, yarn_user]
  rollout_info: [batch_size, canary_tasks, registered_as, resourcemanagers]
  safe_mode:
    [ca_file, conf_dir, hadoop_version, host_root, keytab, krb5_conf, manage_config, plan_only, principal,
     probe_timeout, restart_timeout, rm_python, rm_start_command, rm_stop_command, rm_unit, rm_url, safe_mode,
     safe_mode_startup_wait, safe_mode_threshold, safe_mode_timeout, sliced, state_dir, validate_certs, yarn_command,
     yarn_user]
task_only_options:
  audit_info:
    compact: {type: bool, default: false}
  audit_report:
    registered_as: {type: str, required: true}
    resourcemanagers:
      type: list
      default: []
  audit_rm_info:
    compact: {type: bool, default: false}
  check_config: {}
  cluster_info:
    live_maximum: {type: bool, default: true}
  config_info:
    files:
      type: list
      default: [core-site.xml, yarn-site.xml, resource-types.xml]
    keys: {type: list}
    env: {type: dict}
    system_properties: {type: dict}
  gpu_facts: {}
  node_service:
    action:
      type: str
      choices: [fence, drain, mark_unhealthy, restore, forget, report, end_drain]
    order: {type: str}
    until: {type: float}
    plan_only: {type: bool, default: false}
  nodemanager_config:
    rm_knows_gpus: {type: bool, default: false}
    order: {type: str}
    plan_only: {type: bool, default: false}
  nodemanager_facts: {}
  nodemanager_restart: {}
  resourcemanager_config:
    largest_node: {type: int}
    workers_types:
      type: list
      default: []
    plan_only: {type: bool, default: false}
  rollout_info:
    registered_as: {type: str, required: true}
    resourcemanagers:
      type: list
      default: []
  safe_mode:
    plan_only: {type: bool, default: false}
returns:
  audit_info: [host]
  audit_report: [artifact, html, json, totals]
  audit_rm_info: [cluster, cluster_error, cluster_locked, resourcemanager]
  check_config: [daemons, directory, findings, has_executor_cfg, not_checked]
  cluster_info: [active, maximum_allocation, nodes, queues, resourcemanagers, scheduler, version]
  config_info: [conf_dir, missing_files, sources, values]
  gpu_facts: [ansible_facts]
  node_service: [gpus, left_out, notes, pending, restarted, would_change]
  nodemanager_config:
    [awaits_empty_node, changed_files, effects, gpus, needs_consent, notes, pending, report, resource_types,
     restarted, size, values_to_set]
  nodemanager_facts: [ansible_facts]
  nodemanager_restart: [pending, restarted]
  resourcemanager_config:
    [changed_files, effects, ha_state, knows_gpus, needs_consent, notes, pending, restarted, under_safe_mode,
     values_to_set]
  rollout_info: [batch_size, canary_tasks, largest_node, resource_types, resourcemanagers, workers]
  safe_mode: [notes, safe_mode]
