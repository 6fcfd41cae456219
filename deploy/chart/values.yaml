# One release to a namespace, with nothing else in it. See docs/kubernetes.md.

# Built from deploy/Dockerfile, and by `covey image build`. Push both where the nodes can pull them.
image: ""
sandboxImage: ""
pullSecrets: []

# The text of covey.toml. The chart sets `backend`, `image`, the directories and the keys below.
settings: ""
# Further files beside it, by name: policies, briefs, a CA.
files: {}

# Secrets that exist already. Each key of these becomes a variable, such as ANTHROPIC_API_KEY.
envFromSecrets: []
# Each key of these becomes the file /run/secrets/covey/SECRET/KEY.
filesFromSecrets: []
env: {}

# `init` is for a cluster that does not enforce NetworkPolicy. Its init container needs NET_ADMIN.
lockdown: network-policy
# A pod has no limit on its processes. Until this names `pids`, runs are refused for that.
acceptUnenforced: []
# Names under which people and forges reach the service, beside those within the cluster.
allowedHosts: []
# Who may connect to the pages and the API, as in a NetworkPolicy's `from`. By default no pod may. For example:
#   - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress-nginx } }
ingressFrom: []
# Seconds that running tasks get when the controller is stopped.
drainSeconds: 300

# Records, mirrors and keys. Only the controller mounts it.
state:
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteOnce
  size: 20Gi
# Checkouts, homes and caches. On a single node, ReadWriteOnce will do.
work:
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteMany
  size: 100Gi

# Of each run's pod. One that is left empty can be set in `settings`, under [kubernetes].
runs:
  # What the scheduler sets aside: a number of CPUs, and a size such as 1g. The policy gives the limits.
  cpuRequest: ""
  memoryRequest: ""
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # Added to those that keep Karpenter and the cluster autoscaler from evicting a run.
  annotations: {}

# Of the controller.
resources:
  requests: { cpu: 250m, memory: 512Mi }
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
serviceAccountAnnotations: {}
