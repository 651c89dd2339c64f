- {op: copy, from: /spec/rayClusterConfig/workerGroupSpecs/0, path: /spec/rayClusterConfig/workerGroupSpecs/1}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas, value: 8}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/groupName, value: gpu}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/minReplicas, value: 1}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/maxReplicas, value: 12}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/tolerations
  value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/containers/0/image, value: signqa-cuda}
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/containers/0/resources
  value:
    requests: {cpu: "7", memory: 24Gi, ephemeral-storage: 16Gi}
    limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: 1}
