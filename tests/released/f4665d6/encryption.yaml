apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources:
  - several-keys.format-2.kprov.invalid
  providers:
  - identity: {}
- resources:
  - secrets
  providers:
  - secretbox:
      keys:
      - name: kprov2
        secret: FkxnTsA240wlKOI9dltnvwQQMldXcQg2TIxQMNV0n+I=
      - name: kprov1
        secret: 67h6PDWzTSvot9Ln3zNxC5ELqI/b8ezwfqLzpriXk60=
  - identity: {}
