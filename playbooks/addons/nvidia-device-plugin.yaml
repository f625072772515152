- repository: https://nvidia.github.io/k8s-device-plugin
  chart: nvidia-device-plugin
  version: "{{ version }}"
  namespace: nvidia-device-plugin
  {%- if has_nvidia_runtime %}
  values: {runtimeClassName: nvidia}
  {%- endif %}
  extras: {privileged: true}
