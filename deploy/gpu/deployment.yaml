apiVersion: apps/v1
kind: Deployment
metadata:
  name: starcast
spec:
  strategy:
    # An old pod releases its GPU first. Otherwise a rollout blocks if no GPU is free.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: starcast
          env:
            - {name: STARCAST_DEVICE, value: cuda}
            # GKE mounts the driver's libraries here, outside the loader's search path.
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          resources:
            requests: {memory: 3Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
