- manifest: https://raw.githubusercontent.com/kubernetes-sigs/kube-network-policies/v{{ version }}/install.yaml
  extras:
    # A release's manifest names the image of the release before. A node with a NoExecute taint needs it too.
    edits:
    - kind: DaemonSet
      metadata: {name: kube-network-policies}
      spec:
        template:
          spec:
            tolerations: [{operator: Exists}]
            containers:
            - name: kube-network-policies
              image: "{{ image_repository }}/networking/kube-network-policies:v{{ version }}"
