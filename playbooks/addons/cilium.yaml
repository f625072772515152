- repository: https://helm.cilium.io
  chart: cilium
  version: "{{ version }}"
  {%- if not in_place %}
  values:
    # The default mode would ignore the cluster's pod ranges.
    ipam: {mode: kubernetes}
    ipv4: {enabled: {{ "true" if has_ipv4 else "false" }}}
    ipv6: {enabled: {{ "true" if has_ipv6 else "false" }}}
    rollOutCiliumPods: true
    # Two operators never share a node.
    operator:
      replicas: {{ 1 if has_one_node else 2 }}
      rollOutPods: true
    {%- if not has_kube_proxy and not has_own_endpoint %}
      # A pod keeps the /etc/hosts that it started with, so it restarts when the control planes change.
      {%- set annotations %}{kprov/control-planes: "{% for address in control_planes %}{{ address }}{{ "" if loop.last else "," }}{% endfor %}"}{% endset %}
      podAnnotations: {{ annotations }}
    podAnnotations: {{ annotations }}
    {%- endif %}
    cni: {exclusive: {{ "false" if has_multus else "true" }}}
    {%- if not has_kube_proxy %}
    kubeProxyReplacement: true
    k8sServiceHost: "{{ endpoint.host }}"
    k8sServicePort: {{ endpoint.port }}
    {%- endif %}
  {%- endif %}
