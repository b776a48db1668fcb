apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: starcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: starcast}
