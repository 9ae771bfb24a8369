apiVersion: secaudit.dev/v1alpha1
kind: Exceptions
exceptions:
  - namespace: shop
    workload: Namespace/shop
    path: spec.containers[app].securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: shop
    workload: Namespace/shop
    path: spec.initContainers[init].securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: shop
    workload: Namespace/shop
    path: spec.initContainers[sidecar].securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
  - namespace: shop
    workload: Namespace/shop
    path: spec.securityContext.appArmorProfile
    policy: admission/security-setting-changed
    reason: Present when the exceptions were recorded; not yet reviewed.
