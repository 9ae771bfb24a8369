# The values that `probe` tries. Each top-level entry is one pod.
#
# A sample tests the fields in `set` that are rows of pod-fields.tsv or security settings; `needs`
# is what makes them valid. With `in`, both are part of each of those containers, and `pod` is what
# the pod's spec needs for it. Pods get restricted's settings unless they are `privileged`.

security:
  samples:
    - set: {automountServiceAccountToken: false}
    - set: {shareProcessNamespace: true}
    - set: {securityContext: {runAsNonRoot: true}}
    - set: {securityContext: {runAsUser: 10001}}
    - set: {securityContext: {runAsGroup: 10001}}
    - set: {securityContext: {fsGroup: 10001}}
    - set: {securityContext: {fsGroupChangePolicy: OnRootMismatch}}
    - set: {securityContext: {supplementalGroups: [10002]}}
    - set: {securityContext: {supplementalGroupsPolicy: Strict}}
    - set: {securityContext: {seLinuxOptions: {level: "s0:c1,c2"}}}
    - set: {securityContext: {seLinuxChangePolicy: Recursive}}
    - set: {securityContext: {seccompProfile: {type: RuntimeDefault}}}
    - set: {securityContext: {appArmorProfile: {type: RuntimeDefault}}}
    - set: {securityContext: {sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]}}
    - set: {securityContext: {windowsOptions: {runAsUserName: ContainerUser, hostProcess: false}}}
    - in: &all [app, init, sidecar]
      set: {securityContext: {allowPrivilegeEscalation: false}}
    - {in: *all, set: {securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}}
    - {in: *all, set: {securityContext: {readOnlyRootFilesystem: true}}}
    - {in: *all, set: {securityContext: {runAsNonRoot: true}}}
    - {in: *all, set: {securityContext: {runAsUser: 10001}}}
    - {in: *all, set: {securityContext: {runAsGroup: 10001}}}
    - {in: *all, set: {securityContext: {seLinuxOptions: {level: "s0:c1,c2"}}}}
    - {in: *all, set: {securityContext: {seccompProfile: {type: RuntimeDefault}}}}
    - {in: *all, set: {securityContext: {appArmorProfile: {type: RuntimeDefault}}}}
    - in: *all
      set: {securityContext: {windowsOptions: {runAsUserName: ContainerUser, hostProcess: false}}}
    - in: *all
      pod: &scratch {volumes: [{name: scratch, emptyDir: {}}]}
      set: {volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: true}]}
    - in: *all
      pod: *scratch
      needs: {volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: true}]}
      set: {volumeMounts: [{mountPath: /scratch, recursiveReadOnly: IfPossible}]}
    - in: *all
      pod: *scratch
      set: {volumeMounts: [{name: scratch, mountPath: /scratch, bindMountOptions: [noexec]}]}

host:
  privileged: true
  samples:
    - set: {hostNetwork: true}
    - set: {hostPID: true}
    - set: {hostIPC: true}
    - {in: *all, set: {securityContext: {privileged: true}}}

user-namespace:
  samples:
    - set: {hostUsers: false}
    - {in: *all, pod: {hostUsers: false}, set: {securityContext: {procMount: Unmasked}}}

scheduling:
  samples:
    - set: {os: {name: linux}}
    - set: {setHostnameAsFQDN: true}
      needs: {hostname: probe}
    - set: {schedulingGates: [{name: secaudit.dev/probe}]}
    - needs: &spread
        topologySpreadConstraints:
          - <<: &zone {topologyKey: topology.kubernetes.io/zone}
            maxSkew: 1
            whenUnsatisfiable: DoNotSchedule
            labelSelector: &peers {matchLabels: {secaudit.dev/peer: "true"}}
      set: {topologySpreadConstraints: [{<<: *zone, minDomains: 2}]}
    - {needs: *spread, set: {topologySpreadConstraints: [{<<: *zone, nodeAffinityPolicy: Ignore}]}}
    - {needs: *spread, set: {topologySpreadConstraints: [{<<: *zone, nodeTaintsPolicy: Honor}]}}
    - {needs: *spread, set: {topologySpreadConstraints: [{<<: *zone, matchLabelKeys: [a]}]}}
    - needs: &affinities
        affinity:
          podAffinity: &terms
            requiredDuringSchedulingIgnoredDuringExecution: [&term {<<: *zone, labelSelector: *peers}]
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: *term}]
          podAntiAffinity: *terms
      set:
        affinity:
          podAffinity: &namespaceSelector
            requiredDuringSchedulingIgnoredDuringExecution: [{namespaceSelector: *peers}]
            preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {namespaceSelector: *peers}}]
          podAntiAffinity: *namespaceSelector
    - needs: *affinities
      set:
        affinity:
          podAffinity: &matchLabelKeys
            requiredDuringSchedulingIgnoredDuringExecution: [{matchLabelKeys: [a]}]
            preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {matchLabelKeys: [a]}}]
          podAntiAffinity: *matchLabelKeys
    - needs: *affinities
      set:
        affinity:
          podAffinity: &mismatchLabelKeys
            requiredDuringSchedulingIgnoredDuringExecution: [{mismatchLabelKeys: [b]}]
            preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {mismatchLabelKeys: [b]}}]
          podAntiAffinity: *mismatchLabelKeys

grouping:
  samples:
    - set: {hostnameOverride: probe}
    - set: {workloadRef: {name: probe, podGroup: probe}}
    - set: {schedulingGroup: {podGroupName: probe}}

eviction:
  samples:
    - set: {evictionResponders: [{name: secaudit.dev/probe, priority: 5000}]}

pod-resources:
  samples:
    - set: {resources: {limits: {memory: 64Gi}}}

volumes:
  samples:
    - set: &ephemeral
        volumes:
          - name: claim
            ephemeral:
              volumeClaimTemplate:
                spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
    - needs: *ephemeral
      set:
        volumes:
          - name: claim
            ephemeral: {volumeClaimTemplate: {spec: {volumeAttributesClassName: probe}}}
    - needs: *ephemeral
      set:
        volumes:
          - name: claim
            ephemeral:
              volumeClaimTemplate:
                spec: {dataSourceRef: &source {kind: PersistentVolumeClaim, name: probe}}
    - needs:
        volumes:
          - name: claim
            ephemeral:
              volumeClaimTemplate:
                spec:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: 1Mi}}
                  dataSourceRef: *source
      set:
        volumes:
          - name: claim
            ephemeral: {volumeClaimTemplate: {spec: {dataSourceRef: {namespace: default}}}}
    - set: {volumes: [{name: image, image: {reference: "busybox:1.37"}}]}
    - set: {volumes: [{name: scratch, emptyDir: {mode: 448}}]}
    - set:
        volumes:
          - {name: secret, secret: {secretName: probe, defaultUser: 1, items: &keys [{key: a, path: a, user: 1}]}}
          - {name: config, configMap: {name: probe, defaultUser: 1, items: *keys}}
          - name: downward
            downwardAPI:
              defaultUser: 1
              items: &name [{path: b, fieldRef: {fieldPath: metadata.name}, user: 1}]
          - name: projected
            projected:
              defaultUser: 1
              sources:
                - secret: {name: probe, items: *keys}
                - downwardAPI: {items: *name}
                - configMap: {name: probe, items: [{key: c, path: c, user: 1}]}
                - serviceAccountToken: {path: d, user: 1}
    - set: &trust
        volumes: [{name: trust, projected: {sources: [{clusterTrustBundle: {name: probe, path: ca}}]}}]
    - needs: *trust
      set: {volumes: [{name: trust, projected: {sources: [{clusterTrustBundle: {user: 1}}]}}]}
    - set: &certificate
        volumes:
          - name: certificate
            projected:
              sources:
                - podCertificate:
                    {signerName: secaudit.dev/probe, keyType: ED25519, credentialBundlePath: tls}
    - needs: *certificate
      set: {volumes: [{name: certificate, projected: {sources: [{podCertificate: {user: 1}}]}}]}
    - needs: *certificate
      set:
        volumes:
          - name: certificate
            projected: {sources: [{podCertificate: {userAnnotations: {secaudit.dev/probe: a}}}]}

devices:
  samples:
    - set: &claims {resourceClaims: [{name: device, resourceClaimName: probe}]}
    - set: {resourceClaims: [{name: template, resourceClaimTemplateName: probe}]}
    - {in: *all, pod: *claims, set: {resources: {claims: [{name: device, request: probe}]}}}

containers:
  samples:
    - {in: [sidecar], set: {restartPolicy: Always}}
    - in: &running [app, sidecar]
      set: {resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}
    - in: *running
      set: {livenessProbe: &patient {tcpSocket: {port: 80}, terminationGracePeriodSeconds: 5}}
    - {in: *running, set: {startupProbe: *patient}}
    - {in: *running, pod: {os: {name: linux}}, set: {lifecycle: {stopSignal: SIGUSR1}}}
    - in: *all
      pod: *scratch
      set: {env: [{name: A, valueFrom: {fileKeyRef: {volumeName: scratch, path: env, key: A}}}]}

restart-rules:
  samples:
    - {in: [app], set: {restartPolicy: Never}}
    - in: [app, init]
      needs: {restartPolicy: Never}
      set: {restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}

grpc:
  samples:
    - {in: *running, set: {livenessProbe: &grpc {grpc: {port: 80}}}}
    - {in: *running, set: {readinessProbe: *grpc}}
    - {in: *running, set: {startupProbe: *grpc}}
    - {in: *running, needs: {livenessProbe: *grpc}, set: {livenessProbe: &tls {grpc: {mode: TLS}}}}
    - {in: *running, needs: {readinessProbe: *grpc}, set: {readinessProbe: *tls}}
    - {in: *running, needs: {startupProbe: *grpc}, set: {startupProbe: *tls}}
    - {in: *running, set: {lifecycle: {postStart: &sleep {sleep: {seconds: 1}}}}}
    - {in: *running, set: {lifecycle: {preStop: *sleep}}}

http2:
  samples:
    - {in: *running, set: {livenessProbe: &http2 {httpGet: {port: 80, protocol: HTTP2}}}}
    - {in: *running, set: {readinessProbe: *http2}}
    - {in: *running, set: {startupProbe: *http2}}
    - {in: *running, set: {lifecycle: {postStart: *http2, preStop: *http2}}}
