apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: boxsieve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: boxsieve
