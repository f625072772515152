- manifest: https://raw.githubusercontent.com/k8snetworkplumbingwg/multus-cni/v{{ version }}/deployments/multus-daemonset-thick.yml
  extras:
    leaves: [/etc/cni/net.d/00-multus.conf]
    # Even a release's manifest names a snapshot image, and its memory limit kills the daemon under load.
    edits:
    - kind: DaemonSet
      metadata: {name: kube-multus-ds}
      spec:
        template:
          spec:
            containers:
            - name: kube-multus
              image: ghcr.io/k8snetworkplumbingwg/multus-cni:v{{ version }}-thick
              resources: {limits: {memory: "{{ values.memory }}"}}
            initContainers:
            - name: install-multus-binary
              image: ghcr.io/k8snetworkplumbingwg/multus-cni:v{{ version }}-thick
            {%- if kubelet_dir and kubelet_dir != "/var/lib/kubelet" %}
            # The daemon asks the kubelet for a pod's devices through a socket in this folder.
            volumes:
            - {name: host-var-lib-kubelet, hostPath: {path: "{{ kubelet_dir }}"}}
            {%- endif %}
