# The edges of the checks, in the form of examples.yaml. `severity` is the worst change's.
a native sidecar lets a Job finish:
  {check: container-injected, severity: low, kind: Job, admitted: {initContainers: [{name: proxy, restartPolicy: Always}]}}
a Job's own second container is not admission's:
  check: field-added
  severity: low
  kind: Job
  template: {containers: [{name: app}, {name: own}]}
  admitted: {containers: [{name: app}, {name: own, env: [{name: A}]}]}
a bare pod that never restarts may be meant to stay:
  check: container-injected
  severity: low
  kind: Pod
  template: {restartPolicy: Never, containers: [{name: app}]}
  admitted: {restartPolicy: Never, containers: [{name: app}, {name: proxy}]}
a chart's test pod must finish:
  check: job-sidecar
  severity: medium
  kind: Pod
  template: {annotations: {helm.sh/hook: test}, restartPolicy: Never, containers: [{name: app}]}
  admitted: {annotations: {helm.sh/hook: test}, restartPolicy: Never, containers: [{name: app}, {name: proxy}]}
a sidecar put into a CronJob's template:
  check: job-sidecar
  severity: medium
  kind: CronJob
  by: cronjobs
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app}, {name: proxy}]}
a root container that opts out of runAsNonRoot starts:
  check: container-injected
  severity: low
  template: {securityContext: {runAsNonRoot: true}}
  admitted:
    securityContext: {runAsNonRoot: true}
    initContainers: [{name: init, securityContext: {runAsUser: 0, runAsNonRoot: false}}]
hardening stops the author's root container:
  check: root-forbidden
  severity: medium
  template: {containers: [{name: app, securityContext: {runAsUser: 0}}]}
  admitted: {securityContext: {runAsNonRoot: true}, containers: [{name: app, securityContext: {runAsUser: 0}}]}
a template that cannot start is not admission's fault:
  check: field-added
  severity: low
  template: {securityContext: {runAsNonRoot: true, runAsUser: 0}}
  admitted: {securityContext: {runAsNonRoot: true, runAsUser: 0}, hostname: a}
a safe sysctl:
  {check: field-added, severity: low, admitted: {securityContext: {sysctls: [{name: net/ipv4/tcp_syncookies, value: "1"}]}}}
an init container is done before the port is needed:
  check: container-injected
  severity: low
  template: {containers: [{name: app, ports: [{containerPort: 80}]}]}
  admitted:
    initContainers: [{name: init, ports: [{containerPort: 80}]}]
    containers: [{name: app, ports: [{containerPort: 80}]}, {name: dns, ports: [{containerPort: 80, protocol: UDP}]}]
a native sidecar holds its port:
  check: port-conflict
  severity: medium
  template: {containers: [{name: app, ports: [{containerPort: 80}]}]}
  admitted:
    initContainers: [{name: proxy, restartPolicy: Always, ports: [{containerPort: 80}]}]
    containers: [{name: app, ports: [{containerPort: 80}]}]
ConfigMaps that exist, are optional or are not mounted:
  check: field-added
  severity: low
  objects: [{kind: ConfigMap, name: here, data: {a: b}}]
  template: {containers: [{name: app}]}
  admitted:
    volumes: [{name: idle, configMap: {name: gone}}]
    containers:
      - name: app
        envFrom: [{configMapRef: {name: gone, optional: true}}]
        env: [{name: A, valueFrom: {configMapKeyRef: {name: here, key: a}}}]
a ConfigMap that the input creates:
  check: field-added
  severity: low
  input: [{kind: ConfigMap, name: new}]
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, envFrom: [{configMapRef: {name: new}}]}]}
a missing key:
  check: config-map-missing
  severity: medium
  objects: [{kind: ConfigMap, name: here, data: {a: b}}]
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app}, {name: agent, env: [{name: A, valueFrom: {configMapKeyRef: {name: here, key: c}}}]}]}
  says: ConfigMap here has no key c
a webhook with side effects may create the ConfigMap:
  check: config-map-missing
  severity: low
  by: side-effects
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, envFrom: [{configMapRef: {name: later}}]}]}
  says: may create that for a real pod
a swapped claim:
  check: reference-replaced
  severity: medium
  objects:
    - {kind: PersistentVolumeClaim, name: other, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  template: {volumes: [{name: data, persistentVolumeClaim: {claimName: own}}]}
  admitted: {volumes: [{name: data, persistentVolumeClaim: {claimName: other}}]}
a Secret's key gives way to a plain value:
  check: reference-replaced
  severity: medium
  template: {containers: [{name: app, env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]}
  admitted: {containers: [{name: app, env: [{name: A, value: b}]}]}
a mount of another volume:
  check: reference-replaced
  severity: medium
  template: {volumes: [{name: a}, {name: b}], containers: [{name: app, volumeMounts: [{name: a, mountPath: /d}]}]}
  admitted: {volumes: [{name: a}, {name: b}], containers: [{name: app, volumeMounts: [{name: b, mountPath: /d}]}]}
a removed request becomes the limit:
  check: field-lost
  severity: medium
  template: {containers: [{name: app, resources: {limits: {cpu: "1"}, requests: {cpu: 100m}}}]}
  admitted: {containers: [{name: app, resources: {limits: {cpu: "1"}, requests: {}}}]}
  says: 100m, is removed. The API server then fills in 1.
a request that is set to the limit:
  check: resources-raised
  severity: low
  template: {containers: [{name: app, resources: {limits: {cpu: "1"}, requests: {cpu: 100m}}}]}
  admitted: {containers: [{name: app, resources: {limits: {cpu: "1"}, requests: {cpu: "1"}}}]}
a removed pull policy:
  check: field-lost
  severity: medium
  template: {containers: [{name: app, imagePullPolicy: Always}]}
  admitted: {containers: [{name: app}]}
an extended resource that is only removed:
  check: field-lost
  severity: medium
  template: {containers: [{name: app, resources: {limits: {example.com/gpu: "1"}, requests: {example.com/gpu: "1"}}}]}
  admitted: {containers: [{name: app, resources: {limits: {other.org/x: "1"}, requests: {other.org/x: "1"}}}]}
an account put into the template:
  check: service-account-replaced
  severity: high
  by: deployments
  objects: [{kind: ServiceAccount, name: admin}]
  admitted: {serviceAccountName: admin}
variables that keep, extend or miss what envFrom gives:
  check: field-added
  severity: low
  objects: [{kind: ConfigMap, name: s, data: {SAME: a, EXTENDED: b, OTHER: c}}]
  template: {containers: [{name: app, envFrom: [{prefix: X_, configMapRef: {name: s}}]}]}
  admitted:
    containers:
      - name: app
        envFrom: [{prefix: X_, configMapRef: {name: s}}]
        env: [{name: X_SAME, value: a}, {name: X_EXTENDED, value: $(X_EXTENDED) more}, {name: OTHER, value: d}]
a later envFrom wins:
  check: env-from-overridden
  severity: medium
  objects: [{kind: ConfigMap, name: own, data: {A: a}}, {kind: ConfigMap, name: theirs, data: {A: b}}]
  template: {containers: [{name: app, envFrom: [{configMapRef: {name: own}}]}]}
  admitted: {containers: [{name: app, envFrom: [{configMapRef: {name: own}}, {configMapRef: {name: theirs}}]}]}
an earlier envFrom loses:
  check: field-added
  severity: low
  objects: [{kind: ConfigMap, name: own, data: {A: a}}, {kind: ConfigMap, name: theirs, data: {A: b}}]
  template: {containers: [{name: app, envFrom: [{configMapRef: {name: own}}]}]}
  admitted: {containers: [{name: app, envFrom: [{configMapRef: {name: theirs}}, {configMapRef: {name: own}}]}]}
a Secret is not read:
  check: field-added
  severity: low
  objects: [{kind: Secret, name: own, stringData: {A: a}}]
  template: {containers: [{name: app, envFrom: [{secretRef: {name: own}}]}]}
  admitted: {containers: [{name: app, envFrom: [{secretRef: {name: own}}], env: [{name: A, value: b}]}]}
  says: Secret own, which is not read
a DaemonSet that already keeps to those nodes:
  check: field-added
  severity: low
  kind: DaemonSet
  template:
    affinity: &on-fast
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [fast]}]}]
  admitted: {affinity: *on-fast, nodeSelector: {disk: ssd}}
a sidecar too large for one of a DaemonSet's nodes:
  check: daemon-set-nodes
  severity: medium
  kind: DaemonSet
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app}, {name: big, resources: {limits: {cpu: "3"}}}, {name: small}]}
  only: spec.containers[big]
a RuntimeClass that keeps a DaemonSet off a node:
  check: daemon-set-nodes
  severity: medium
  kind: DaemonSet
  by: kubernetes
  objects: [{apiVersion: node.k8s.io/v1, kind: RuntimeClass, name: fast, handler: fast, scheduling: {nodeSelector: {disk: ssd}}}]
  template: {runtimeClassName: fast}
  admitted: {runtimeClassName: fast, nodeSelector: {disk: ssd}}
  only: spec.nodeSelector
a LimitRange's default that no node can give:
  check: no-node
  severity: medium
  by: kubernetes
  objects: [{kind: LimitRange, name: huge, spec: {limits: [{type: Container, defaultRequest: {cpu: "100"}}]}}]
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, resources: {requests: {cpu: "100"}}}]}
a Deployment needs only one node:
  {check: field-added, severity: low, admitted: {nodeSelector: {disk: ssd}}}
a label that no node has:
  {check: no-node, severity: medium, admitted: {nodeSelector: {disk: tape}, tolerations: [{operator: Exists}]}, only: spec.nodeSelector}
a pod that is bound to a node that it no longer suits:
  {check: no-node, severity: medium, template: {nodeName: slow}, admitted: {nodeName: slow, nodeSelector: {disk: ssd}}}
another operating system:
  {check: no-node, severity: medium, admitted: {os: {name: windows}}}
constraints that contradict each other:
  check: no-node
  severity: medium
  template: {affinity: *on-fast}
  admitted: {affinity: *on-fast, nodeSelector: {kubernetes.io/hostname: slow}}
  says: contradict
a template that suits no node either:
  {check: field-added, severity: low, template: {nodeSelector: {a: b}}, admitted: {nodeSelector: {a: b, c: d}}}
another scheduler has its own nodes:
  {check: field-added, severity: low, template: {schedulerName: own}, admitted: {schedulerName: own, nodeSelector: {c: d}}}
replicas that must avoid each other:
  check: too-few-nodes
  severity: medium
  spec: {replicas: 3}
  admitted:
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
enough nodes for a host port:
  check: container-injected
  severity: low
  spec: {replicas: 2}
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app}, {name: agent, ports: [{containerPort: 1, hostPort: 1}]}]}
a label that the selector does not use:
  {check: value-replaced, severity: low, template: {labels: {tier: a}}, admitted: {labels: {tier: b}}}
a ReplicaSet's hash:
  {check: selector-unmet, severity: medium, admitted: {labels: {pod-template-hash: fixed}}}
a deadline on a Job's pod:
  {check: field-added, severity: low, kind: Job, admitted: {activeDeadlineSeconds: 60}}
a new list of variables is not why the template's subPathExpr fails:
  check: field-added
  severity: low
  template:
    volumes: &scratch [{name: logs, emptyDir: {}}]
    containers: [{name: app, volumeMounts: &by-pod [{name: logs, mountPath: /l, subPathExpr: $(POD)}]}]
  admitted: {volumes: *scratch, containers: [{name: app, volumeMounts: *by-pod, env: [{name: TZ, value: UTC}]}]}
a new securityContext is not why the template's root user fails:
  check: field-added
  severity: low
  template: {securityContext: &refused {runAsNonRoot: true, runAsUser: 0}, containers: [{name: app}]}
  admitted: {securityContext: *refused, containers: [{name: app, securityContext: {allowPrivilegeEscalation: false}}]}
an injected container inherits a user that the author's overrides:
  check: root-forbidden
  severity: medium
  template: {securityContext: *refused, containers: [&own-user {name: app, securityContext: {runAsUser: 7}}]}
  admitted: {securityContext: *refused, containers: [*own-user, {name: proxy}]}
small requests share no blame with one that is too large alone:
  check: no-node
  severity: medium
  template: {containers: [{name: app}]}
  admitted:
    initContainers: [{name: init, resources: {requests: {cpu: "1"}}}]
    containers: [{name: app}, {name: small, resources: {requests: {cpu: 10m}}}, {name: big, resources: {requests: {cpu: "100"}}}]
  only: spec.containers[big]
two requests that are too large together:
  check: no-node
  severity: medium
  template: {containers: [{name: app}]}
  admitted:
    containers: [{name: app}, {name: a, resources: {requests: {cpu: "5"}}}, {name: b, resources: {requests: {cpu: "5"}}}]
an empty term of a node affinity matches no node:
  check: no-node
  severity: medium
  says: is empty
  admitted: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}}
a variable cannot come from binaryData:
  check: config-map-missing
  severity: medium
  objects: [{kind: ConfigMap, name: raw, binaryData: {k: eA==}}]
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, env: [{name: A, valueFrom: {configMapKeyRef: {name: raw, key: k}}}]}]}
an empty prefix is no prefix:
  check: env-from-overridden
  severity: medium
  objects: [{kind: ConfigMap, name: own, data: {A: written}}]
  template: {containers: [{name: app, envFrom: &no-prefix [{prefix: "", configMapRef: {name: own}}]}]}
  admitted: {containers: [{name: app, envFrom: *no-prefix, env: [{name: A, value: injected}]}]}
a limit on the pod becomes a request that no node can give:
  check: no-node
  severity: medium
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, resources: {limits: {cpu: "100"}}}]}
a limit on the Deployment becomes a request that no node can give:
  check: no-node
  severity: medium
  by: deployments
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, resources: {limits: {cpu: "100"}}}]}
a port on a host-network Deployment becomes a port of the node:
  check: too-few-nodes
  severity: medium
  by: deployments
  spec: {replicas: 3}
  template: {hostNetwork: true, containers: [{name: app}]}
  admitted: {hostNetwork: true, containers: [{name: app, ports: [{containerPort: 80}]}]}
a limit is not to blame for a request that was set beside it:
  check: no-node
  severity: medium
  template: {containers: [{name: app}]}
  admitted: {containers: [{name: app, resources: {requests: {cpu: "100"}, limits: {cpu: "200"}}}]}
  only: spec.containers[app].resources.requests
