apiVersion: apps/v1
kind: Deployment
metadata:
  name: starcast
spec:
  selector:
    matchLabels: {app: starcast}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: starcast}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      # Service links would set STARCAST_PORT, which is a setting, to the Service's address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: starcast
          image: starcast
          imagePullPolicy: IfNotPresent # Tags are versioned: never push a tag twice.
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: STARCAST_DRAIN_SECONDS, value: "5"}
            - name: STARCAST_API_KEY # Required: without the Secret, the pod does not start.
              valueFrom:
                secretKeyRef: {name: starcast, key: api-key}
          resources:
            requests: {cpu: "2", memory: 512Mi}
            limits: {cpu: "2", memory: 1536Mi}
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernel, mountPath: /var/cache/starcast}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kernel, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
