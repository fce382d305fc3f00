# Creates the storage class lvms-local from the first extra disk of each node with the label lvm.
apiVersion: lvm.topolvm.io/v1alpha1
kind: LVMCluster
metadata:
  name: local
spec:
  storage:
    deviceClasses:
      - name: local
        default: true
        deviceSelector:
          # scsi1 of a Proxmox VM. Without paths, the operator takes every empty disk.
          paths: ["/dev/disk/by-path/pci-0000:09:02.0-scsi-0:0:0:1"]
        nodeSelector:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: lvm, operator: Exists}
        thinPoolConfig: {name: thin, sizePercent: 90, overprovisionRatio: 10}
