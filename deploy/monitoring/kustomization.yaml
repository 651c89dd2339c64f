apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [podmonitor.yaml, prometheusrule.yaml]
# kube-prometheus-stack takes the monitors and rules that carry its release's name.
labels: [{pairs: {release: prometheus}}]
configMapGenerator:
  - name: signqa-dashboard
    files: [signqa.json=dashboard.json]
    options: {disableNameSuffixHash: true, labels: {grafana_dashboard: "1"}}
