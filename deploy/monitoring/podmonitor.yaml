# Any node's /metrics covers the whole cluster, so only the head is scraped.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: signqa}
spec:
  selector:
    matchLabels: {app: signqa, ray.io/node-type: head}
  podMetricsEndpoints:
    - port: serve
      interval: 15s
      authorization:
        credentials: {name: signqa, key: api_key}
      relabelings: [{targetLabel: job, replacement: signqa}]
---
# Ray's own metrics, such as each node's CPU, memory and GPU.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: signqa-ray}
spec:
  selector:
    matchLabels: {ray.io/is-ray-node: "yes"}
  podMetricsEndpoints:
    - port: metrics
      authorization:
        credentials: {name: signqa, key: auth_token}
