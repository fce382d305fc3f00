encryptionsalt: v1:WnkAj52/Jao=:v1:VzHB+FOzJug04iM3:XTlUws+PNv/30foLMMTURslYcVj02A==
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
    secure: v1:7ztbbn5ab02vMetM:367pz5ieF2R5Q1Sm1j6+yyaHNjdg0jw/nWCLbxocu84CYtyregTsMQCesBhHyBVLC+FOSDWb56tNZAPAc5vRE26k23dGkTqhsQ==
  okd-infra:sshPrivateKey:
    secure: v1:b2T+g3BmPfQ0ZdcP:21bF78+aFEwqjYW3oN8AVhj7a+ylB/5Heq/IAwE5ClZfWjyy57fyT1B2Nh1Uq+2z2a8LYZq97EgWXWFdSCSsRa2Q/Daj4mi1zkABX91s2rtmr1g7LolNvGy64+tCSlHH2x8Ihewi92qqPB8jIiSi/Pj0sEdqbb14VlvthQ3+zBL3/Vx0IKI5Sbgm9jf22bdUARk5bnYNwNhxrbiMllpcLMt4u+Q0/mpcHhhEzS2aH5upOiIzMXkPJoSeS2fE6vNDPU0h2d9imybi09gyTvg9TDEXZhBC2ACRjuwmlbx1EjIJ0FytJ5LnLiR7cc4n7BoC3xpPJxffstLRt2xRmWax0kyWJ3Sa01o8xDUKzvyOp8Us6WrplyvebOdIMxMuZqUo9waIURhzpi51aoJvIXut8TXGGjfnsX/ZkDrGCPNym+X+Ad1oSC+JUffVT5DQAwVtbLBHgygc6CTZ7IuOYfZyr2ZY1dlxuz2FF7uKFCUdR+MMaLT9gsI+uSY54iCaPDlKM31uonkT+EHFEWo25EvlFZ0W
  okd-infra:workers:
    compute:
      count: 3
      firstIp: 192.168.40.61
