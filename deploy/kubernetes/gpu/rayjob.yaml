- op: replace
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/env/0
  value: {name: SIGNQA_DEVICE, value: cuda}
- op: replace
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/env/1
  value: {name: SIGNQA_WORKERS, value: "8"}
- op: add
  path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/tolerations
  value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
- {op: replace, path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/image, value: signqa-cuda}
- op: replace
  path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources
  value:
    requests: {cpu: "7", memory: 24Gi}
    limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: 1}
