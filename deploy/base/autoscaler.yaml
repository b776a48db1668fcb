apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: starcast
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: starcast}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        # Below 50%, at which small requests saturate a pod that runs one worker on its two cores.
        target: {type: Utilization, averageUtilization: 45}
