- repository: https://metallb.github.io/metallb
  chart: metallb
  version: "{{ version }}"
  namespace: metallb-system
  {%- if has_working_control_plane %}
  # kubeadm labels control planes as not for load balancers, and a speaker there would stay silent.
  values: {speaker: {ignoreExcludeLB: true}}
  {%- endif %}
  extras: {privileged: true}
