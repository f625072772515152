# The outline of the CoreDNS, DNS cache and Calico that kubespray installs: names, labels, images and a few settings.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: coredns, namespace: kube-system}
  data:
    Corefile: |
      .:53 {
          errors
          kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
          }
          forward . 192.0.2.53 {
            prefer_udp
          }
      }
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: coredns
    namespace: kube-system
    labels: {k8s-app: kube-dns, addonmanager.kubernetes.io/mode: Reconcile}
  spec:
    replicas: 1
    selector: {matchLabels: {k8s-app: kube-dns}}
    template:
      metadata: {labels: {k8s-app: kube-dns}}
      spec:
        tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
        containers: [{name: coredns, image: "rig.test/coredns:v1.12.0", resources: {limits: {memory: 300Mi}}}]
        volumes: [{name: config-volume, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}]}}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: nodelocaldns, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: node-local-dns}}
    template:
      metadata: {labels: {k8s-app: node-local-dns}}
      spec:
        tolerations: [{operator: Exists}]
        containers:
        - {name: node-cache, image: "rig.test/dns/k8s-dns-node-cache:1.25.0", args: [-localip, 169.254.25.10]}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: calico-node, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: calico-node}}
    template:
      metadata: {labels: {k8s-app: calico-node}}
      spec:
        tolerations: [{operator: Exists}]
        initContainers: [{name: install-cni, image: "rig.test/calico/cni:v3.30.6"}]
        containers:
        - name: calico-node
          image: rig.test/calico/node:v3.30.6
          env: [{name: IP_AUTODETECTION_METHOD, value: "can-reach=$(NODEIP)"}]
