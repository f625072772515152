{%- if in_place %}
- images: ["{{ image_repository }}/dns/k8s-dns-node-cache:{{ version }}"]
{%- else %}
# With kube-proxy's iptables rules, the cache can also answer at the cluster's DNS address. Else the kubelet names it.
{%- set addresses = [values.address, dns_address] if intercepts_dns else [values.address] %}
{%- set health = "[" ~ values.address ~ "]" if ":" in values.address else values.address %}
- objects:
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns-upstream}
    spec:
      selector: {k8s-app: kube-dns}
      ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: node-local-dns}
    data:
      # Everything goes on to CoreDNS, which has the upstream servers and stub zones. The cache fills its address in.
      Corefile.base: |
        .:53 {
            errors
            reload
            cache 30
            bind{% for address in addresses %} {{ address }}{% endfor %}
            forward . __PILLAR__CLUSTER__DNS__ {
                force_tcp
            }
            health {{ health }}:9254
            prometheus :9253
        }
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: node-local-dns}
    spec:
      selector: {matchLabels: {k8s-app: node-local-dns}}
      template:
        metadata: {labels: {k8s-app: node-local-dns}}
        spec:
          hostNetwork: true
          dnsPolicy: Default
          priorityClassName: system-node-critical
          automountServiceAccountToken: false
          tolerations: [{operator: Exists}]
          containers:
          - name: cache
            image: "{{ image_repository }}/dns/k8s-dns-node-cache:{{ version }}"
            args:
            - -localip={% for address in addresses %}{{ address }}{{ "" if loop.last else "," }}{% endfor %}
            - -conf=/etc/Corefile
            - -upstreamsvc=kube-dns-upstream
            - -health-port=9254
            resources: {requests: {cpu: 25m, memory: 20Mi}}
            securityContext: {capabilities: {add: [NET_ADMIN]}}
            livenessProbe:
              httpGet: {host: "{{ values.address }}", port: 9254, path: /health}
              initialDelaySeconds: 60
            volumeMounts:
            - {name: settings, mountPath: /etc/coredns}
            - {name: stub-domains, mountPath: /etc/kube-dns}
            - {name: firewall-lock, mountPath: /run/xtables.lock}
          volumes:
          - {name: settings, configMap: {name: node-local-dns}}
          - {name: stub-domains, emptyDir: {}}
          - {name: firewall-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
{%- endif %}
