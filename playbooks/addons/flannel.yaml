- repository: https://flannel-io.github.io/flannel
  chart: flannel
  version: v{{ version }}
  namespace: kube-flannel
  values:
    {%- if not has_ipv4 %}
    podCidr: ""
    {%- endif %}
    {%- for family in families %}
    {{ "podCidr" if family.name == "v4" else "podCidrv6" }}: "{{ family.pods }}"
    {%- endfor %}
  extras: {privileged: true}
