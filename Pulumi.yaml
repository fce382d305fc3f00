name: okd-infra
description: OKD and OpenShift clusters on Proxmox VE
runtime:
  name: python
  options:
    virtualenv: .venv
