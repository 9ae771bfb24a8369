# With secaudit-read-only, enough for every command.
#
# RBAC has no verb for dry-runs alone, so this role also lets its holder create real pods.
# Bind it only to people who may do that, or to an account that dry-run-only-policy.yaml confines.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secaudit-dry-run
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # A file's workload is dry-run too, to see what webhooks do to the workload itself.
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [create]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [create]
  # On OpenShift: whether a pod's own account may use the constraint that admitted it.
  - apiGroups: [authorization.k8s.io]
    resources: [localsubjectaccessreviews]
    verbs: [create]
