# One gateway on its own disk. Build the image from the Dockerfile, put its name below, and then:
#
#   kubectl create secret generic moorline \
#     --from-literal=MOORLINE_SECRET="$(openssl rand -hex 32)" \
#     --from-literal=MOORLINE_API_KEY="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/kubernetes.yaml
#
# Point an Ingress or a load balancer at the Service `moorline`, and backends at `moorline-api`.
#
# A backup goes to a volume of its own, for you to snapshot. kubernetes-restore.yaml puts one back.
#
#   kubectl exec moorline-0 -- moorline backup /backups/moorline-$(date +%F).db
apiVersion: v1
kind: ConfigMap
metadata:
  name: moorline
data:
  moorline.toml: |
    threads = 2

    [limits]
    # These two fit the memory and the volume below.
    connections = 50000
    storage_size = "16GiB"

    # For TLS here rather than at an Ingress, make the Secret `moorline-tls`, as cert-manager does.
    # Renewals are taken without a restart.
    # [tls]
    # cert = "/etc/moorline-tls/tls.crt"
    # key = "/etc/moorline-tls/tls.key"

    # For clients' own addresses, give the range of the Ingress controller's pods.
    # [proxies]
    # forwarded_for = ["10.244.0.0/16"]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: moorline
spec:
  # Each replica would have a store of its own, and so be another gateway.
  replicas: 1
  serviceName: moorline-api
  selector:
    matchLabels:
      app.kubernetes.io/name: moorline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: moorline
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7401"
    spec:
      # Kubernetes would set MOORLINE_PORT, MOORLINE_API_PORT and more, for the Services' names.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: moorline
          image: moorline:latest
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/moorline/moorline.toml]
          envFrom:
            - secretRef:
                name: moorline
          ports:
            - name: clients
              containerPort: 7400
            - name: api
              containerPort: 7401
          startupProbe:
            httpGet: { path: /healthz, port: api }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: api }
            periodSeconds: 2
            timeoutSeconds: 2
          # Not over HTTP, which answers 503 at `limits.api_connections`: load is no reason to kill it.
          livenessProbe:
            tcpSocket: { port: api }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/moorline }
            - { name: backups, mountPath: /backups }
            - { name: config, mountPath: /etc/moorline, readOnly: true }
            - { name: tls, mountPath: /etc/moorline-tls, readOnly: true }
      volumes:
        - name: config
          configMap:
            name: moorline
        - name: tls
          secret:
            secretName: moorline-tls
            optional: true
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # A restore keeps the store that it replaces, so this holds two.
            storage: 40Gi
    - metadata:
        name: backups
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 40Gi
---
apiVersion: v1
kind: Service
metadata:
  name: moorline
spec:
  selector:
    app.kubernetes.io/name: moorline
  ports:
    - { name: clients, port: 7400, targetPort: clients }
---
apiVersion: v1
kind: Service
metadata:
  name: moorline-api
spec:
  selector:
    app.kubernetes.io/name: moorline
  ports:
    - { name: api, port: 7401, targetPort: api }
