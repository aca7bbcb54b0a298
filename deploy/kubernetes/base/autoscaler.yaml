apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: boxsieve
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: boxsieve
  minReplicas: 2
  maxReplicas: 8
  # Receiving a frame costs more than computing it, so a replica's one event loop fills before its GPU.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
