# Serves a checkpoint from the PersistentVolumeClaim `starcast-checkpoints`, which you create.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base] # Or ../gpu.
patches:
  - path: deployment.yaml
