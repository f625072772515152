apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources:
  - secrets
  providers:
  - secretbox:
      keys:
      - name: kprov1
        secret: 6Y8AAyF8akpGFpFXmZeF5vtVOQpmGAQIPSGo+LF7HVA=
  - identity: {}
