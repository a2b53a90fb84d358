---
# For the inventory source. Jobs need only a machine credential: on the hosts they use the daemons' keytabs.
- name: YARN cluster
  kind: cloud
  inputs:
    fields:
      - {id: rm_url, type: string, label: "ResourceManagers' addresses, with commas"}
      - {id: keytab, type: string, label: "Keytab, in base64", secret: true, multiline: true}
      - {id: principal, type: string, label: Principal}
      - {id: krb5_conf, type: string, label: krb5.conf, multiline: true}
      - {id: ca, type: string, label: "The site's CA, in PEM form", multiline: true}
    required: [rm_url]
  injectors:
    file:
      template.krb5: "{{ krb5_conf }}"
      template.ca: "{{ ca }}"
    env:
      GPUFLEET_RM_URL: "{{ rm_url }}"
      GPUFLEET_KEYTAB_BASE64: "{{ keytab }}"
      GPUFLEET_PRINCIPAL: "{{ principal }}"
      GPUFLEET_KRB5_CONF: "{{ tower.filename.krb5 if krb5_conf else '' }}"
      GPUFLEET_CA_FILE: "{{ tower.filename.ca if ca else '' }}"
