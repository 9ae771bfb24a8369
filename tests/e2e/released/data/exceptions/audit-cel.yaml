apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: mesh
    workload: Deployment/cart
    policy: registries/allowed-registries
    message: "not from an allowed registry: images.example.org/cart:1.0"
    reason: Present when the exceptions were recorded; not yet reviewed.
