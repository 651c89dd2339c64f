# Reads a corpus into the shared store, on a cluster of its own. Name the corpus, and unsuspend it.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: signqa-precompute}
spec:
  entrypoint: signqa precompute s3://your-bucket/photos --ray-address auto
  suspend: true
  submissionMode: HTTPMode
  backoffLimit: 3 # a rerun skips what is done
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token} # KubeRay makes a token for this cluster
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          enableServiceLinks: false
          securityContext: &user {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: ray
              image: signqa-cpu
              securityContext: *unprivileged
              envFrom: &shared
                - configMapRef: {name: signqa}
                - secretRef: {name: signqa-storage, optional: true}
              env:
                - {name: SIGNQA_DEVICE, value: cpu}
                - {name: SIGNQA_WORKERS, value: "32"}
                - {name: SIGNQA_STORE, value: $(SIGNQA_SHARED_STORE)}
              resources: &size
                requests: {cpu: "4", memory: 12Gi}
                limits: {cpu: "4", memory: 12Gi}
    workerGroupSpecs:
      - groupName: readers
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            enableServiceLinks: false
            securityContext: *user
            containers:
              - {name: ray, image: signqa-cpu, securityContext: *unprivileged, envFrom: *shared, resources: *size}
