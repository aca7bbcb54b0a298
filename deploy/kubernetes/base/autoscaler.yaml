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
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
    # Requests queue when the GPU is behind. Add this only with an adapter, such as prometheus-adapter:
    # an autoscaler that cannot read one of its metrics never scales down.
    # - type: Pods
    #   pods:
    #     metric: {name: boxsieve_queued_requests}
    #     target: {type: AverageValue, averageValue: "4"}
