# Nothing passes in or out, except as the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray}
spec:
  podSelector: &ray {matchLabels: {ray.io/is-ray-node: "yes"}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *ray}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}}]
      ports: [{port: 8000}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 8000}, {port: 8080}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kuberay-system}}}]
      ports: [{port: 8000}, {port: 8265}]
  egress:
    - to: [{podSelector: {}}]
    # DNS; object storage and the hub; and Kubernetes' API, for the autoscaler.
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: databases}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [signqa-redis, signqa-catalog]}]
  ingress:
    - from: [{podSelector: {matchLabels: {app: signqa}}}]
      ports: [{port: 5432}, {port: 6379}]
