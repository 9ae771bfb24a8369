# Confines the account secaudit/ci to dry-runs, whatever RBAC allows it. Needs Kubernetes 1.30.
# Apply it before ci-account.yaml. Never let that account impersonate: it would escape this policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: secaudit-dry-run-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: ["*"]
        resources: ["*/*"]
    # Replay goes through the Service proxy, which takes no dryRun. RBAC alone governs it.
    excludeResourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CONNECT]
        resources: [services/proxy]
  matchConditions:
    - name: is-the-ci-account
      expression: request.userInfo.username == "system:serviceaccount:secaudit:ci"
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: This account may only make dry-runs.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: secaudit-dry-run-only
spec:
  policyName: secaudit-dry-run-only
  validationActions: [Deny]
