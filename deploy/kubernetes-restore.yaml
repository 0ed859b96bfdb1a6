# Restores a backup into the gateway of kubernetes.yaml. Put the image and the file's name below, and then:
#
#   kubectl scale statefulset moorline --replicas=0 && kubectl wait --for=delete pod/moorline-0
#   kubectl create -f deploy/kubernetes-restore.yaml
#   kubectl wait --for=condition=complete --timeout=1h job/moorline-restore
#   kubectl delete job moorline-restore && kubectl scale statefulset moorline --replicas=1
apiVersion: batch/v1
kind: Job
metadata:
  name: moorline-restore
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532 }
      containers:
        - name: restore
          image: moorline:latest
          imagePullPolicy: IfNotPresent
          args: [restore, /backups/moorline-2027-01-04.db]
          volumeMounts:
            - { name: data, mountPath: /var/lib/moorline }
            - { name: backups, mountPath: /backups }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: data-moorline-0 }
        - name: backups
          persistentVolumeClaim: { claimName: backups-moorline-0 }
