from okd_infra import Cluster

cluster = Cluster("cluster")
cluster.export()
