- repository: https://charts.jetstack.io
  chart: cert-manager
  version: v{{ version }}
  namespace: cert-manager
  values: {{ "{crds: {enabled: true}}" if minor >= 15 else "{installCRDs: true}" }}
  images: ["quay.io/jetstack/cert-manager-acmesolver:v{{ version }}"]
