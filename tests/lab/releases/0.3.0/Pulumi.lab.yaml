encryptionsalt: v1:dId60q2cCWk=:v1:pozSBQwtTqlshCvR:O0lZZfyRmVobj7ZktDftzdasm+DyGw==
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
    secure: v1:Xm3AHN5bmPGeTgTP:wCaSQs3nxoXHYfb7aviIsL2uEN6rOt9OElet/n8J3s407aLbDiPqve4V8xZZ7u91jm5tO8GcEcnOh/833vmrkhtpliilPRlsVA==
  okd-infra:sshPrivateKey:
    secure: v1:yFU4cfwwYRWFhG7I:fx3JCaXrO8qUNzp1YQeb4E0TN+pCKD9tUV1tzvexm87EskfCVTzRmcG7bIdiciMkdxy5/2Yzj4u344gBFXqF8D+UDt1xZ8briM+O63CRl9wyAV9ry8+T3kStfYRj/1jbq/hV0rpKYuEMWTsJngBB8ZToaR+TzUlfECixng4pfgx+NNJks05JtNraKgTIgD8Zc9C1WMlIkJSr4rncJp+9O1QgkZRqETWyE+KQwVylUx7MBzLstwGmlI0mPLt5dw4EiP3Y52BAEk9nJQA34PDGjXEWWvJgloCdTmk7B+oG7Adz8jDxJC/ty76ViAuVF1KUZGpiCDONlpfRRR312bMSteLckp4HQWedv0/nONZFQPVfNrXj7wP+L0IeDZpDbfnl2/Tj2wTLoMaqteBsmhUWE65CnyYdWuKEniHl8D/sXP63pvaLqKxY53/X4PaxcvFb+9bbqEA26eNo+gAor/yO21OBbl7Kjh16JfbqHEsE6TeXFCBdLu0ddM3hhXDMDbqlyp/WYmUQMMgRk+WZ3fAcgnk5
  okd-infra:workers:
    compute:
      count: 3
      firstIp: 192.168.40.61
