- repository: https://kubernetes-sigs.github.io/metrics-server
  chart: metrics-server
  version: "{{ version }}"
  {%- if not has_signed_kubelets %}
  # A kubelet signs its own serving certificate unless it rotates it.
  values: {args: [--kubelet-insecure-tls]}
  {%- endif %}
