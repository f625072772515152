- repository: https://traefik.github.io/charts
  chart: traefik
  version: "{{ version }}"
  namespace: traefik
  {%- if has_gateway_api %}
  values: {providers: {kubernetesGateway: {enabled: true}}}
  {%- endif %}
