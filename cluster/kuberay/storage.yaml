# The storage that every pod shares. Add the storageClassName of one that allows ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bec-ray-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
