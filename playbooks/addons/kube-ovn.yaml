- chart: ghcr.io/kubeovn/charts/kube-ovn-v2
  version: v{{ version }}
  values:
    clusterDomain: "{{ domain }}"
    masterNodes: [{% for address in control_planes %}"{{ address }}", {% endfor %}]
    # The databases go by the control planes' own label, so no node needs another.
    masterNodesLabels: {kube-ovn/role: null, node-role.kubernetes.io/control-plane: ""}
    networking:
      stack: {{ "Dual" if has_ipv4 and has_ipv6 else "IPv6" if has_ipv6 else "IPv4" }}
      pods:
        cidr: { {% for family in families %}{{ family.name }}: "{{ family.pods }}", {% endfor %} }
        gateways: { {% for family in families %}{{ family.name }}: "{{ family.gateway }}", {% endfor %} }
      services:
        cidr: { {% for family in families %}{{ family.name }}: "{{ family.services }}", {% endfor %} }
