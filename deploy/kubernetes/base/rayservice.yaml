apiVersion: ray.io/v1
kind: RayService
metadata: {name: signqa}
spec:
  serveConfigV2: kustomize puts serve.yaml here
  # Requests then never depend on the head.
  excludeHeadPodFromServeSvc: true
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: signqa}
    gcsFaultToleranceOptions:
      redisAddress: signqa-redis:6379
      redisPassword:
        valueFrom: {secretKeyRef: {name: signqa, key: redis_password}}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata: &labelled {labels: {app: signqa}}
        spec:
          # A Service's variables would begin with SIGNQA_, like our settings.
          enableServiceLinks: false
          securityContext: &user
            {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          volumes: &volumes [{name: data, emptyDir: {sizeLimit: 16Gi}}]
          containers:
            - name: ray
              image: signqa-cpu
              securityContext: *unprivileged
              envFrom: &shared
                - configMapRef: {name: signqa}
                - secretRef: {name: signqa-storage, optional: true}
              env: &secrets
                - {name: SIGNQA_API_KEY, valueFrom: {secretKeyRef: {name: signqa, key: api_key}}}
                - {name: SIGNQA_ASK_KEY, valueFrom: {secretKeyRef: {name: signqa, key: ask_key, optional: true}}}
                - {name: CATALOG_PASSWORD, valueFrom: {secretKeyRef: {name: signqa, key: catalog_password}}}
                - {name: SIGNQA_CATALOG, value: "postgresql://signqa:$(CATALOG_PASSWORD)@signqa-catalog/signqa"}
              volumeMounts: &mounts [{name: data, mountPath: /data}]
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - &serve {name: serve, containerPort: 8000}
                - &metrics {name: metrics, containerPort: 8080}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              livenessProbe: &alive
                httpGet: &node {path: /api/healthz, port: 52365}
                initialDelaySeconds: 30
                timeoutSeconds: 5
                failureThreshold: 30
              readinessProbe: {httpGet: *node, timeoutSeconds: 5, failureThreshold: 6}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 2
        maxReplicas: 20
        rayStartParams: {}
        template:
          metadata: *labelled
          spec:
            enableServiceLinks: false
            securityContext: *user
            volumes: *volumes
            terminationGracePeriodSeconds: 60
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector: {matchLabels: {app: signqa}}
            containers:
              - name: ray
                image: signqa-cpu
                securityContext: *unprivileged
                envFrom: *shared
                env: *secrets
                volumeMounts: *mounts
                ports: [*serve, *metrics]
                resources:
                  requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 16Gi}
                  limits: {cpu: "4", memory: 12Gi}
                livenessProbe: *alive
                # Serve's proxy fails this while it has no route, and while its node drains.
                readinessProbe:
                  httpGet: {path: /-/healthz, port: serve}
                  periodSeconds: 5
                  timeoutSeconds: 5
                  failureThreshold: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: signqa}
spec:
  minAvailable: 1
  # A worker with no replica has no proxy, and so is not ready.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: signqa, ray.io/node-type: worker}
