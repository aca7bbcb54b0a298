apiVersion: v1
kind: Service
metadata:
  name: boxsieve
spec:
  # Headless: DNS gives every ready replica. A cluster IP would pin all of a client's calls to one.
  clusterIP: None
  selector:
    app.kubernetes.io/name: boxsieve
  ports:
    - name: grpc
      port: 50051
      appProtocol: grpc
    - name: metrics
      port: 9464
