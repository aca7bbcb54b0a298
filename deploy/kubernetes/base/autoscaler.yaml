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
  # Whichever asks for more replicas wins. Requests queue when the kernels are behind, and the CPU fills
  # when the event loops are. The first needs an adapter that serves Prometheus's metrics to Kubernetes.
  metrics:
    - type: Pods
      pods:
        metric:
          name: boxsieve_queued_requests
        target:
          type: AverageValue
          averageValue: "4"
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
