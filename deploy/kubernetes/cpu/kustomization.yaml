# kubectl apply --server-side -k deploy/kubernetes/cpu
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: signqa-cpu, newName: signqa, newTag: 0.1.0-cpu}
