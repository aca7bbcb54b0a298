apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  # Set newName to the place where you pushed the image.
  - name: boxsieve
    newTag: 0.2.0
configMapGenerator:
  - name: boxsieve
    # The name stays the same, so that running replicas see a change and reload their models.
    options:
      disableNameSuffixHash: true
    files:
      - server.toml
