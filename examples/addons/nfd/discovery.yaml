apiVersion: nfd.openshift.io/v1
kind: NodeFeatureDiscovery
metadata:
  name: nfd-instance
spec:
  operand: {}
  workerConfig:
    # The GPU operator looks for a label that has only the vendor ID.
    configData: |
      sources:
        pci:
          deviceLabelFields: [vendor]
