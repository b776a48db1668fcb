apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, autoscaler.yaml, disruption-budget.yaml]
images:
  - name: starcast # Add `newName` with your registry's path. The overlays inherit it.
    newTag: 0.3.0-cpu
