# Keeps metrics and silences on volumes of the default storage class.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-monitoring-config
data:
  config.yaml: |
    prometheusK8s:
      retention: 15d
      retentionSize: 35GiB  # less than the volume, so that it never fills
      volumeClaimTemplate:
        spec:
          resources:
            requests: {storage: 40Gi}
    alertmanagerMain:
      volumeClaimTemplate:
        spec:
          resources:
            requests: {storage: 2Gi}
