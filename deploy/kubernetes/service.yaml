# A handle belongs to the replica that made it, and one address for all would send a client that
# reconnects to another. So the Service is headless, and each replica has a name that lasts:
# einloom-0.einloom, einloom-1.einloom and so on.
apiVersion: v1
kind: Service
metadata:
  name: einloom
  labels:
    app.kubernetes.io/name: einloom
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: einloom
  ports:
    - name: grpc
      port: 7461
      targetPort: grpc
