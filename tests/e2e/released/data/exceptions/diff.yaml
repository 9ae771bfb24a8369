apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: locked
    workload: Deployment/ledger
    policy: secaudit/denied
    reasonCode: pod-security
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: locked
    workload: Deployment/ledger
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: CronJob/backup
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: media
    workload: Deployment/uploads
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: mesh
    workload: Deployment/cart
    path: spec.containers[cart].securityContext.capabilities.add
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: mesh
    workload: Deployment/cart
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: spec.securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: network
    workload: DaemonSet/network-agent
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: shop
    workload: Deployment/web
    path: "metadata.labels[\"example.com/cost-centre\"]"
    policy: admission/field-added-or-replaced
    reason: Present when the exceptions were recorded; not yet reviewed.
