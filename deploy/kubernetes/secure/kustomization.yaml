# The base with TLS and a bearer token, from the secrets boxsieve-tls and boxsieve-token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: deployment.yaml
