# Settings of containerd, CoreDNS and the kernel that kubespray's CI files leave alone.
additional_sysctl:
  - {name: kernel.panic, value: 10}
  - {name: net.core.somaxconn, value: 4096}
  - {name: net.ipv4.tcp_rmem, value: 4096 87380 6291456}
  - {name: net.ipv4.ip_local_reserved_ports, value: "9000"}
kube_apiserver_node_port_range: 20000-22767

containerd_storage_dir: /srv/containerd
containerd_state_dir: /run/engine
containerd_oom_score: -500
containerd_debug_level: warn
containerd_metrics_address: 127.0.0.1:1338
containerd_metrics_grpc_histogram: true
containerd_grpc_max_recv_message_size: 33554432
containerd_snapshotter: native
containerd_max_container_log_line_size: 4096
containerd_enable_unprivileged_ports: false
containerd_enable_unprivileged_icmp: true
containerd_discard_unpacked_layers: false
containerd_default_runtime: second
enable_cdi: true
nri_enabled: true
containerd_additional_runtimes:
  - {name: second, type: io.containerd.runc.v2, engine: "", root: "", options: {BinaryName: /opt/second, SystemdCgroup: "true"}}
containerd_use_config_path: true
containerd_registries_mirrors:
  - prefix: docker.io
    mirrors:
      - {host: "https://cache.example/v2/hub", capabilities: [pull, resolve], override_path: true}
      - {host: "https://second.example", capabilities: [pull, resolve], skip_verify: true}
  - prefix: quay.io
    server: https://inside.example
    mirrors:
      - {host: "https://third.example/repository/quay", capabilities: [pull, resolve]}
  - prefix: plain.example:5000
    mirrors:
      - {host: "http://plain.example:5000", capabilities: [pull, resolve], skip_verify: true}

upstream_dns_servers: [192.0.2.53, 192.0.2.54]
dns_upstream_forward_extra_opts: {policy: sequential}
coredns_external_zones:
  - {zones: [corp.example, "lab.example:53"], nameservers: [192.0.2.55], cache: 30}
nodelocaldns_external_zones:
  - {zones: [edge.example], nameservers: [192.0.2.56]}
dns_etchosts: |
  192.0.2.5 db.example db
coredns_rewrite_block: |
  rewrite name old.example db.example
enable_coredns_k8s_external: true
coredns_additional_configs: log
dns_memory_limit: 300Mi
dns_cpu_requests: 200m
dns_extra_tolerations: [{key: example.com/infra, operator: Exists}]
coredns_deployment_nodeselector: "example.com/dns: here"
enable_dns_autoscaler: false
coredns_replicas: 3
