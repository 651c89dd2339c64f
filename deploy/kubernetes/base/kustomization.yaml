apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: signqa
resources:
  - namespace.yaml
  - rayservice.yaml
  - rayjob.yaml
  - redis.yaml
  - catalog.yaml
  - ingress.yaml
  - networkpolicy.yaml
  - ../../monitoring
configurations: [references.yaml]

configMapGenerator:
  # The variables of every Ray pod, serving or precomputing. A change starts a second cluster.
  - name: signqa
    literals:
      - SIGNQA_SHARED_STORE=s3://your-bucket/signqa
      - AWS_REGION=ap-southeast-1
      - SIGNQA_STORE_LIMIT=1TB
  # Not applied: it is copied into the RayService.
  - name: serve
    files: [serve.yaml]
    options:
      disableNameSuffixHash: true
      annotations: {config.kubernetes.io/local-config: "true"}

replacements:
  - source: {kind: ConfigMap, name: serve, fieldPath: "data.[serve.yaml]"}
    targets: [{select: {kind: RayService}, fieldPaths: [spec.serveConfigV2]}]
