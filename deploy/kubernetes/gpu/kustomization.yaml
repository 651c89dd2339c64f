# kubectl apply --server-side -k deploy/kubernetes/gpu
# The head and the HTTP replicas stay on CPU nodes, and the models move to a group of GPU nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: signqa-cpu, newName: signqa, newTag: 0.1.0-cpu}
  - {name: signqa-cuda, newName: signqa, newTag: 0.1.0-cuda}
patches:
  - {target: {kind: RayService}, path: rayservice.yaml}
  - {target: {kind: RayJob}, path: rayjob.yaml}
configMapGenerator:
  - {name: serve, namespace: signqa, behavior: replace, files: [serve.yaml], options: {disableNameSuffixHash: true}}
replacements:
  - source: {kind: ConfigMap, name: serve, fieldPath: "data.[serve.yaml]"}
    targets: [{select: {kind: RayService}, fieldPaths: [spec.serveConfigV2]}]
