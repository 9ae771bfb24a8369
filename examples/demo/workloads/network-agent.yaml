# Like a CNI agent, it cannot work under the runtime's default AppArmor profile.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: network-agent
  namespace: network
spec:
  selector:
    matchLabels: {app: network-agent}
  template:
    metadata:
      labels: {app: network-agent}
    spec:
      hostNetwork: true
      securityContext:
        appArmorProfile: {type: Unconfined}
      containers:
        - name: agent
          image: registry.example.com/network-agent:2.4
          securityContext:
            capabilities:
              add: [NET_ADMIN, SYS_ADMIN]
