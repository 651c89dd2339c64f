# The shared store's catalog. It is rebuilt from the bucket, so its loss loses no photo.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: signqa-catalog}
spec:
  serviceName: signqa-catalog
  selector: {matchLabels: {app: signqa-catalog}}
  template:
    metadata: {labels: {app: signqa-catalog}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]
      containers:
        - name: postgres
          image: postgres:17.6
          args: [-c, max_connections=800, -c, shared_buffers=2GB]
          env:
            - {name: POSTGRES_USER, value: signqa}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: signqa, key: catalog_password}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/catalog}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: "2", memory: 8Gi}, limits: {memory: 8Gi}}
          readinessProbe: {exec: {command: [pg_isready, --host, 127.0.0.1, --username, signqa]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: shm, mountPath: /dev/shm}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: signqa-catalog}
spec:
  selector: {app: signqa-catalog}
  ports: [{port: 5432}]
