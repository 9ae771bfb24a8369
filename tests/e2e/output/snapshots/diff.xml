<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="kubectl secaudit diff" tests="9" failures="3" errors="2">
  <testsuite name="kubectl secaudit diff" tests="9" failures="3" errors="2" skipped="1">
    <testcase classname="cluster" name="cluster: secaudit/unchecked">
      <error message="Not checked (forbidden): You may not list CronJobs in shop." type="secaudit/unchecked">Not checked (forbidden): You may not list CronJobs in shop.</error>
    </testcase>
    <testcase classname="kube-system/DaemonSet/cilium" name="DaemonSet kube-system/cilium: admission/security-setting-changed spec.securityContext.appArmorProfile">
      <failure message="DaemonSet kube-system/cilium: spec.securityContext.appArmorProfile removed. The runtime's default AppArmor profile applies instead of Unconfined. By webhook sgx.example.com (proven by replay). Fix: upgrade that webhook, or exclude this namespace from it." type="admission/security-setting-changed">DaemonSet kube-system/cilium: spec.securityContext.appArmorProfile removed. The runtime's default AppArmor profile applies instead of Unconfined. By webhook sgx.example.com (proven by replay). Fix: upgrade that webhook, or exclude this namespace from it.</failure>
    </testcase>
    <testcase classname="shop/Deployment/api" name="Deployment shop/api: secaudit/denied" file="deploy/app.yaml" line="1">
      <failure message="Deployment shop/api. Denied (invalid): The probe must specify a handler type." type="secaudit/denied">Deployment shop/api. Denied (invalid): The probe must specify a handler type.</failure>
    </testcase>
    <testcase classname="shop/Deployment/api" name="Deployment shop/api: admission/field-lost spec.containers[app].livenessProbe.grpc" file="deploy/app.yaml" line="11">
      <failure message="Deployment shop/api: spec.containers[app].livenessProbe.grpc removed. The probe has no handler. Source not proven; candidates: mesh.example.com, vault.example.com." type="admission/field-lost">Deployment shop/api: spec.containers[app].livenessProbe.grpc removed. The probe has no handler. Source not proven; candidates: mesh.example.com, vault.example.com.</failure>
    </testcase>
    <testcase classname="shop/Deployment/cart" name="Deployment shop/cart: admission/field-added-or-replaced spec.containers[app].env[AGENT_HOST]">
      <system-out>Deployment shop/cart: spec.containers[app].env[AGENT_HOST] added. A variable is added. By webhook agent.example.com (proven by elimination).</system-out>
    </testcase>
    <testcase classname="shop/Deployment/clean" name="Deployment shop/clean">
      <system-out>A webhook reads userInfo.</system-out>
    </testcase>
    <testcase classname="shop/Deployment/mail" name="Deployment shop/mail: secaudit/unchecked">
      <error message="Deployment shop/mail. Not checked (quota-full): The quota `pods` is full." type="secaudit/unchecked">Deployment shop/mail. Not checked (quota-full): The quota `pods` is full.</error>
    </testcase>
    <testcase classname="shop/Deployment/web" name="Deployment shop/web: admission/field-added-or-replaced spec.containers[app].env[AGENT_HOST]">
      <system-out>Deployment shop/web: spec.containers[app].env[AGENT_HOST] added. A variable is added. By webhook agent.example.com (proven by elimination).</system-out>
    </testcase>
    <testcase classname="shop/Deployment/worker" name="Deployment shop/worker: secaudit/approximate">
      <skipped message="Deployment shop/worker. Approximate (stand-in): ServiceAccount worker does not exist yet, so the pod was checked with the ServiceAccount default.">Deployment shop/worker. Approximate (stand-in): ServiceAccount worker does not exist yet, so the pod was checked with the ServiceAccount default.</skipped>
    </testcase>
    <system-out>Approximate (stand-in): ServiceAccount worker does not exist yet, so the pod was checked with the ServiceAccount default. For: Deployment shop/worker.
A webhook reads userInfo.
Objects with no namespace were taken to be in shop.
Found no pod template to check in 1 input that may make pods: HelmRelease shop/redis.
7 workloads: 3 fail (1 denied, 1 unchecked), 2 have only low changes, 1 approximate, 1 clean. 1 part of the run could not be checked.</system-out>
  </testsuite>
</testsuites>
