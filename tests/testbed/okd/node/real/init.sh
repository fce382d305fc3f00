#!/bin/sh
# What systemd does on a worker, with the flags of machine-config-operator's kubelet.service.
containerd 2>/home/core/containerd.log &
until ctr --namespace k8s.io images import --local /images.tar; do sleep 1; done

trap 'kill $kubelet' USR1 # not HUP: under nohup a shell cannot trap that
while :; do
    kubelet --config=/etc/kubernetes/kubelet.conf --v=2 \
        --bootstrap-kubeconfig=/etc/kubernetes/kubeconfig \
        --kubeconfig=/var/lib/kubelet/kubeconfig --node-ip=0.0.0.0 &
    kubelet=$!
    while kill -0 $kubelet 2>/dev/null; do wait $kubelet; done
    sleep 1
done
