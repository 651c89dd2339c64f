apiVersion: v1
kind: Namespace
metadata:
  name: signqa
  labels: {pod-security.kubernetes.io/enforce: restricted}
