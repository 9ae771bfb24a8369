# A service and its nightly backup share one volume under different SELinux levels.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: block.csi.example.com
spec:
  seLinuxMount: true
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: uploads
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: block.csi.example.com, volumeHandle: vol-1, fsType: xfs}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: uploads
  namespace: media
spec:
  volumeName: uploads
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: uploads
  namespace: media
spec:
  selector:
    matchLabels: {app: uploads}
  template:
    metadata:
      labels: {app: uploads}
    spec:
      securityContext:
        seLinuxOptions: {level: "s0:c10,c20"}
      containers:
        - name: uploads
          image: registry.example.com/uploads:3.2
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: uploads}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
  namespace: media
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          securityContext:
            seLinuxOptions: {level: "s0:c30,c40"}
          containers:
            - name: backup
              image: registry.example.com/backup:1.7
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: uploads}
