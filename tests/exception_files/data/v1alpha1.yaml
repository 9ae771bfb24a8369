# Users keep files like this one in their repositories. Every release must go on reading it.
apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: shop
    workload: Deployment/web
    container: agent
    path: spec.containers[agent].securityContext.*
    policy: baseline/privileged
    source: agent.example.com
    message: "*privileged"
    reason: The agent needs the host's devices.
    expires: 2099-01-31
  - volume: shop/data
    reason: These pods never share a node.
  - reasonCode: quota-full
    reason: The batch namespace is full at night.
