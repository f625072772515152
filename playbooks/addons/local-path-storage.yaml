- manifest: https://raw.githubusercontent.com/rancher/local-path-provisioner/v{{ version }}/deploy/local-path-storage.yaml
  # Its helper pod is described inside a ConfigMap.
  images: [docker.io/library/busybox]
  extras:
    edits:
    # The helper pod mounts a hostPath.
    - kind: Namespace
      metadata:
        name: local-path-storage
        labels: {pod-security.kubernetes.io/enforce: privileged}
    - kind: StorageClass
      metadata:
        name: local-path
        annotations: {storageclass.kubernetes.io/is-default-class: "{{ "true" if values.default_class else "false" }}"}
    - kind: ConfigMap
      metadata: {name: local-path-config}
      data:
        config.json: '{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["{{ values.path }}"]}]}'
