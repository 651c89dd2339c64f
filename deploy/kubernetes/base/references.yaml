# Tells kustomize where Ray's resources name the ConfigMap, whose name ends in its content's hash.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: RayService, path: spec/rayClusterConfig/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
