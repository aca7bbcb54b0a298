apiVersion: apps/v1
kind: Deployment
metadata:
  name: boxsieve
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: boxsieve
  strategy:
    # With none allowed to be unavailable, a rollout would wait for ever on a cluster without a spare GPU.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: boxsieve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # These would be variables named BOXSIEVE_*, like the server's settings.
      enableServiceLinks: false
      # The preStop pause, the server's shutdown_grace_seconds, and time to exit.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: boxsieve
      containers:
        - name: server
          image: boxsieve
          args: [--config, /etc/boxsieve/config/server.toml]
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: "1"
              memory: 6Gi
              nvidia.com/gpu: 1
            limits:
              memory: 6Gi
              nvidia.com/gpu: 1
          # It is not ready until the kernels are compiled.
          startupProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          lifecycle:
            # Keep serving until DNS and proxies have heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/boxsieve/config
              readOnly: true
            - name: kernels
              mountPath: /var/cache/boxsieve
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: boxsieve
        - name: kernels
          emptyDir:
            sizeLimit: 1Gi
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
