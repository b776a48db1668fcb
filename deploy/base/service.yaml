apiVersion: v1
kind: Service
metadata:
  name: starcast
spec:
  selector: {app: starcast}
  ports:
    - {name: http, port: 80, targetPort: http}
