apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allowed-registries
  annotations:
    kubernetes.io/description: Every image, injected ones too, must come from a listed registry.
spec:
  paramKind: {apiVersion: policies.example.com/v1, kind: AllowedRegistries}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: strangers
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
        .map(c, c.image)
        .filter(image, !params.registries.exists(registry, image.startsWith(registry + '/')))
  validations:
    - expression: size(variables.strangers) == 0
      messageExpression: "'not from an allowed registry: ' + variables.strangers.join(', ')"
---
apiVersion: policies.example.com/v1
kind: AllowedRegistries
metadata:
  name: default
registries: [registry.example.com]
