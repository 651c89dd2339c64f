apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: signqa
  # For ingress-nginx. Another controller needs the same: no plain HTTP, room for photos, the
  # server's own deadline, and streamed replies.
  annotations:
    nginx.ingress.kubernetes.io/force-ssl-redirect: "true"
    nginx.ingress.kubernetes.io/proxy-body-size: 128m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "130"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
spec:
  ingressClassName: nginx
  tls: [{hosts: [signqa.example.com], secretName: signqa-tls}]
  rules:
    - host: signqa.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: signqa-serve-svc, port: {number: 8000}}}
