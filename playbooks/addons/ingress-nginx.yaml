- repository: https://kubernetes.github.io/ingress-nginx
  chart: ingress-nginx
  version: "{{ version }}"
  namespace: ingress-nginx
  # Pod Security's baseline would refuse a controller on the host's network or ports.
  extras: {privileged: {{ "true" if uses_host_ports else "false" }}}
