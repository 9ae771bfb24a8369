# A policy pack of one CEL rule: pass it to `audit --policy-pack`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: own-registry
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, c.image.matches('^registry[.]example[.]com/'))
      message: Images must come from registry.example.com.
