{%- if in_place %}
# Its settings and workloads are the cluster's own.
- manifest: https://raw.githubusercontent.com/projectcalico/calico/v{{ version }}/manifests/calico.yaml
  images: [{% for name in ["node", "cni", "kube-controllers"] %}"quay.io/calico/{{ name }}:v{{ version }}", {% endfor %}]
  extras: {only_kinds: [CustomResourceDefinition, ServiceAccount, ClusterRole, ClusterRoleBinding]}
{%- else %}
{%- if minor >= 32 %}
# From this version on, the chart has no definitions.
- suffix: -crds
  manifest: https://raw.githubusercontent.com/projectcalico/calico/v{{ version }}/manifests/operator-crds.yaml
{%- endif %}
- repository: https://docs.tigera.io/calico/charts
  chart: tigera-operator
  version: v{{ version }}
  namespace: tigera-operator
  values:
    goldmane: {enabled: false}
    whisker: {enabled: false}
    {%- if minor < 31 and kubelet_dir != "/var/lib/kubelet" %}
    # The CSI driver has one folder for all nodes. Only application layer policy needs it.
    kubeletVolumePluginPath: "{{ kubelet_dir or "None" }}"
    {%- endif %}
    installation:
      registry: quay.io/
      calicoNetwork:
        bgp: {{ "Enabled" if calico.has_bgp else "Disabled" }}
        {%- if not has_kube_proxy %}
        linuxDataplane: BPF
        {%- elif has_nftables and minor >= 29 %}
        linuxDataplane: Nftables
        {%- endif %}
        {%- for family in families %}
        nodeAddressAutodetection{{ "V4" if family.name == "v4" else "V6" }}: {kubernetes: NodeInternalIP}
        {%- endfor %}
        ipPools:
        {%- for family in families %}
        - {cidr: "{{ family.pods }}", encapsulation: {{ calico.encapsulation }}, natOutgoing: Enabled}
        {%- endfor %}
    {%- if not has_kube_proxy %}
    # Pods off the host network get it too, and cluster DNS needs Calico, so it cannot be a name.
    kubernetesServiceEndpoint: {host: "{{ api_address.host }}", port: "{{ api_address.port }}"}
    {%- endif %}
  # The operator starts these, so the chart does not name them.
  images:
  {%- for name in ["node", "cni", "typha", "kube-controllers", "apiserver", "pod2daemon-flexvol"] + (["csi", "node-driver-registrar"] if minor < 31 else []) %}
  - quay.io/calico/{{ name }}:v{{ version }}
  {%- endfor %}
  extras:
    privileged: true
    awaits:
    - {apiVersion: apps/v1, kind: DaemonSet, namespace: calico-system, name: calico-node}
    - {apiVersion: apps/v1, kind: Deployment, namespace: calico-system, name: calico-typha}
    - {apiVersion: apps/v1, kind: Deployment, namespace: calico-system, name: calico-kube-controllers}
    {%- if has_api_server %}
    - {apiVersion: apps/v1, kind: Deployment, namespace: {{ "calico-system" if minor >= 31 else "calico-apiserver" }}, name: calico-apiserver}
    {%- endif %}
{%- endif %}
