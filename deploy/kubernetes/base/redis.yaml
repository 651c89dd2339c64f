# Holds Ray's cluster state, so that workers go on serving while the head is replaced.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: signqa-redis}
spec:
  serviceName: signqa-redis
  selector: {matchLabels: {app: signqa-redis}}
  template:
    metadata: {labels: {app: signqa-redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.2.10
          args: [--appendonly, "yes", --requirepass, $(PASSWORD)]
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: signqa, key: redis_password}}}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 1Gi}}
          readinessProbe: {tcpSocket: {port: 6379}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: signqa-redis}
spec:
  selector: {app: signqa-redis}
  ports: [{port: 6379}]
