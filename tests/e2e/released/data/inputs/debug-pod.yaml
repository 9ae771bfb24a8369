apiVersion: v1
kind: Pod
metadata: {name: debug}
spec:
  hostPID: true
  containers:
    - name: shell
      image: images.example.org/shell:1.0
      securityContext: {privileged: true}
