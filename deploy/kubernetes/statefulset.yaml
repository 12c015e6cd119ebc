# Each replica has its own name and its own store. kustomization.yaml makes the Secret and the
# ConfigMap.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: einloom
  labels:
    app.kubernetes.io/name: einloom
spec:
  serviceName: einloom
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: einloom
  template:
    metadata:
      labels:
        app.kubernetes.io/name: einloom
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7463"
    spec:
      # Longer than the drain, or the kubelet would kill the calls that it lets finish.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # By default the kubelet lets the group write every file at each mount, and the daemon
        # refuses such a store. This way it only does so while the volume is new.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: einloomd
          image: einloom:0.1.0
          env:
            - {name: EINLOOMD_TLS_CERT, value: /etc/einloom/secrets/tls.crt}
            - {name: EINLOOMD_TLS_KEY, value: /etc/einloom/secrets/tls.key}
            - {name: EINLOOMD_TOKEN_FILE, value: /etc/einloom/secrets/token}
            - {name: EINLOOMD_DOMAINS, value: /etc/einloom/domains}
            - {name: EINLOOMD_HEALTH_LISTEN, value: "0.0.0.0:7462"}
            - {name: EINLOOMD_ADMIN_LISTEN, value: "0.0.0.0:7463"}
            - {name: EINLOOMD_DRAIN_TIMEOUT, value: "20"}
          ports:
            - {name: grpc, containerPort: 7461}
            - {name: health, containerPort: 7462}
            - {name: admin, containerPort: 7463}
          # The kubelet's gRPC probes have no TLS, so they get a port that answers nothing else.
          startupProbe:
            grpc: {port: 7462}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            grpc: {port: 7462}
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, since a restart loses every handle.
          livenessProbe:
            grpc: {port: 7462}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # The daemon takes its threads and its memory budget from the limits.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /var/lib/einloom}
            - {name: secrets, mountPath: /etc/einloom/secrets, readOnly: true}
            - {name: domains, mountPath: /etc/einloom/domains, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret:
            secretName: einloom-secrets
            defaultMode: 288  # 0440, which not every reader of YAML takes for octal.
        - name: domains
          configMap:
            name: einloom-domains
        # For SQLite's temporary files.
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
  volumeClaimTemplates:
    # Prefer a disk. On NFS, SMB or CephFS it keeps only domains, and each new pod compiles again.
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
