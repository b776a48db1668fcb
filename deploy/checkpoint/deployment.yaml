apiVersion: apps/v1
kind: Deployment
metadata:
  name: starcast
spec:
  template:
    spec:
      containers:
        - name: starcast
          env:
            - {name: STARCAST_CHECKPOINT, value: /srv/checkpoints/model.safetensors}
          volumeMounts:
            # No `subPath`: a pod would not see the file being replaced.
            - {name: checkpoints, mountPath: /srv/checkpoints, readOnly: true}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: starcast-checkpoints, readOnly: true}
