# kubectl apply -f cluster/kuberay/storage.yaml -f cluster/kuberay/rayjob.yaml
# First set the image to your pushed copy. It needs KubeRay 1.6 or later.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: bec-ray-phase
spec:
  entrypoint: >-
    python /home/ray/bec-ray/jobs/phase.py /home/ray/bec-ray/jobs/configs/phase_paper.toml
    --out /shared/phase --gpu --workers 4
  backoffLimit: 3  # a retry resumes from /shared
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &owner
            fsGroup: 100  # the image's group, which may then write to /shared
          volumes: &volumes
            - name: shared
              persistentVolumeClaim:
                claimName: bec-ray-shared
          containers:
            - name: head
              image: &image bec-ray:0.1.0
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    # A job shares out the pods that are up when a stage starts, so `replicas` sets its size.
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *owner
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "16", memory: 32Gi}
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: *owner
            volumes: *volumes
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
