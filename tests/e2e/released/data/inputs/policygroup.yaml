apiVersion: secaudit.dev/v1alpha1
kind: PolicyGroup
metadata:
  name: platform
spec:
  policyPacks:
    - name: baseline
      config: '{"all": "advisory", "privileged": "mandatory"}'
    - name: admission
    - name: registries
      configMapRef: {name: registry-policies}
