- repository: https://metallb.github.io/metallb
  chart: metallb
  version: "{{ version }}"
  namespace: metallb-system
  extras: {privileged: true}
