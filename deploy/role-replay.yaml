# With secaudit-read-only and secaudit-dry-run, lets the plugin name the webhook that made a change.
#
# It allows a POST to any Service where it is bound. So bind it with a RoleBinding in each namespace
# that hosts a webhook, or list the webhooks' Services as resourceNames: ["https:NAME:PORT"].
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secaudit-replay
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [create]
