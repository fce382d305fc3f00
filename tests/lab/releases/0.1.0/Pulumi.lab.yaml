encryptionsalt: v1:QL08BtIe2RY=:v1:sMib+mfhHZED4/5q:EzUfYaah1unfBr7f/kAwIck8SRstzQ==
config:
  okd-infra:bootstrap: "true"
  okd-infra:bootstrapNode:
    ip: 192.168.40.50
  okd-infra:cluster:
    baseDomain: lab.example
    installTimeout: 10m
    name: okd
    version: 4.21.0-okd-scos.11
  okd-infra:controlPlane:
    cores: 4
    count: 3
    disk: 120GiB
    firstIp: 192.168.40.51
    memory: 16GiB
  okd-infra:helper:
    ip: 192.168.40.15
  okd-infra:network:
    cidr: 192.168.40.0/24
    gateway: 192.168.40.1
  okd-infra:proxmox:
    bridge: vmbr4
    endpoint: https://pve.lab.example:8006/
    hosts:
      - pve
    storage: local-lvm
  okd-infra:proxmoxToken:
    secure: v1:SEZazg0901bVRYlt:3ErFx20Lrr3XED8TImla5b4/0JKOs3nhxuv48IHoN0fnniWRMiGgzQO1wswFJCMo+0Goc9EsNzt4HaZDbo03mZW0AVYUbXsDzA==
  okd-infra:sshPrivateKey:
    secure: v1:cvTPJTVJDmSUZ0O4:W7RjmxmNt0AxRm/KjbHepcejpzyaYGdIXwB29FqrFG6SEJZXlhatczyH5+6TZ+ql6uu+Rd9Awp4VCGi+o63hVEvhRIFqrVk+bmOM3pinsrRaavYpG9SQbt+m7mFifqMRgJ9VFSdHFgrIJm4apASl9drX0PmPSagUeLT2eWIAUYbOjmLCaCrwALSnYO/UCa2Ua8/R2YoNKwb3mNjEC4eNm0S0anCArgm8PYn6vkrUILCxCbO817RZpLUQzA4MmoKcP0ZntUJNdx5+0XGdtSBaXvrM4P1i8oDNzOHIMPl1EJqgrvGRkiJ0223Q6IACrYBqvjiBMTOJaGlMMAMuc10cjEYZ11VHS36ZqpkeMnKPaOI7uNAIQ75wNQiB+9VW9Fjuekpj9tjkPFOh7ie0EEM+KzIdVcLqy9bDc8PNhTjtY3MPOdpsuz29AFmbdBXr1bQEhRzwJkF0gZS+UADLEa8Ov5v1QDzZU19Az7hDOPLywIKhVdK6S+x+cNqmBnydSr8PCzzPiHmFemia2WnddLoOUDER
  okd-infra:workers:
    compute:
      count: 3
      firstIp: 192.168.40.61
