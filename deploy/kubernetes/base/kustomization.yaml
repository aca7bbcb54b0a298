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
    newTag: 0.1.0
configMapGenerator:
  # The name gets a hash of the contents, so that a change restarts the replicas one by one.
  - name: boxsieve
    files:
      - server.toml
