# kubectl create secret generic bec-ray --from-literal=token="$(openssl rand -hex 16)"
# kubectl apply -f cluster/kuberay/storage.yaml -f cluster/kuberay/rayservice.yaml
# First set the image to your pushed copy. It needs KubeRay 1.6 or later.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: bec-ray
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - name: bec-ray
        import_path: bec_ray.distributed.serve.app:build_app
        route_prefix: /
        args:
          replicas: 8
          # model: /shared/phase/tuned
          # vae: /shared/latent/sweep
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          volumes: &volumes
            - name: shared
              persistentVolumeClaim:
                claimName: bec-ray-shared
          containers:
            - name: head
              image: &image bec-ray:0.1.0
              env: &token
                - name: BEC_RAY_TOKEN
                  valueFrom:
                    secretKeyRef: {name: bec-ray, key: token}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared, readOnly: true}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                env: *token
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "8", memory: 16Gi}
      # The routes run on CPUs, so this group stays empty unless you give it replicas.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            volumes: *volumes
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env: *token
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
