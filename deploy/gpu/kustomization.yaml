apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - path: deployment.yaml
  # CPU utilization does not reflect GPU load. Set the replica count with `kubectl scale`.
  - patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: starcast}
images:
  - name: .* # A pattern, since the base has already given the image your registry's name.
    newTag: 0.3.0-gpu
