# The operator accepts only this name.
apiVersion: metallb.io/v1beta1
kind: MetalLB
metadata:
  name: metallb
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: lab
spec:
  # In network.cidr, and used by no machine and no DHCP server.
  addresses: [192.168.40.200-192.168.40.219]
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: lab
spec:
  ipAddressPools: [lab]
