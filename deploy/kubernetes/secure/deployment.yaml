apiVersion: apps/v1
kind: Deployment
metadata:
  name: boxsieve
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            - name: BOXSIEVE_TLS_CERT
              value: /etc/boxsieve/tls/tls.crt
            - name: BOXSIEVE_TLS_KEY
              value: /etc/boxsieve/tls/tls.key
            - name: BOXSIEVE_TOKEN_FILE
              value: /etc/boxsieve/token/token
          volumeMounts:
            - name: tls
              mountPath: /etc/boxsieve/tls
              readOnly: true
            - name: token
              mountPath: /etc/boxsieve/token
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: boxsieve-tls
        - name: token
          secret:
            secretName: boxsieve-token
