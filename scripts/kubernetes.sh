#!/usr/bin/env bash
# The real Kubernetes programs behind the rehearsal lab's cluster.
source "$(dirname "$0")/common.sh"

is_current "$tools/kubernetes/.stamp" "$0" && exit

say "Installing kube-apiserver, etcd and oc"
conda_forge "$tools/kubernetes" kubernetes-server=1.34 etcd=3.4 openshift-cli=4.20
expose "$tools"/kubernetes/bin/{oc,etcd,kube-apiserver,kube-controller-manager}
mark_current "$tools/kubernetes/.stamp" "$0"
