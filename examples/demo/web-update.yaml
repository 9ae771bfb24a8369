# The next release of workloads/web.yaml, with a debugging sidecar left in by mistake.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example.com/web:1.1
          ports:
            - containerPort: 8080
        - name: profiler
          image: registry.example.com/profiler:0.3
          securityContext:
            privileged: true
