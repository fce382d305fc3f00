encryptionsalt: v1:fTKJImBOKgc=:v1:3I1BDFQRs+FPBJBg:LqLnjoZOE7PFc0oc0lETau64KcWj1w==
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
    secure: v1:RKfpyxsWA/Fl+9Tv:qFebE/gePdZnVby/J2Z6T4NmPySwK66yt6nMjRbxCmElMCnwGfK8tCzLncNbnWlBB3ErEkfzJK6v0gBqxbkprXVdLpglhdHTng==
  okd-infra:sshPrivateKey:
    secure: v1:yNYRSWhB5FmkSYen:TZ8eC6fYBOfcuK3K1S7hI/Yxrh74s8r28Ghl8OOmmKn9efMQCW5h8d1B9R+CYtULHppUPEpFVUQ6nuQH956bEB0PW+1vhdL+BKjleNyVTusSjDxBebx4NXuJCWSPDZtlszrmgyDBiZlQvd83JxsCfRs4zgKzCPpyNcBJ/XN9uJL6Gz+2wh8QvXWtgagL/Y5JGFgxeDVdgVYR2xoeaS30B0xlAxC2/Wy+EXShT7GM14EMKnjZLqSMcGtmBmvMRGf+XWyH6QY2GRKYEZAKoJkbTyeukACamI+sUTqgrgC62s5zsYWeasDckvWulhE3TpUCeO59IN7Gsbcn+Khftt4ejzqCwG+4555KGu7x9M33T7PCbDIrtolM/1pYVChVmTzLFDfZTIrCArz8LzGEqnNJxCCojCp3xTT0st4jF4JQJacCbGEA+RTXVP0Xvz5cTmnxJJtmsFSmm90e9VRPY/gcMkq5+tVPcdtk0hTkGb/bn4PRaFCUk8uz+la4qh9s8W/IU7gmHc8r6PJbjah2CtXhYPI9
  okd-infra:workers:
    compute:
      count: 3
      firstIp: 192.168.40.61
