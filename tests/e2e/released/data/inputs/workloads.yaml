apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: mesh}
spec:
  replicas: 0
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: cart
          image: images.example.org/cart:1.0
          securityContext:
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: locked}
spec:
  replicas: 0
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - {name: ledger, image: "registry.example.com/ledger:1.0"}
