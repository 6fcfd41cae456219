apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "covey.labels" . | nindent 4 }}
spec:
  selector: {{- include "covey.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 8642 }
---
# A run's pod reaches the controller's gates, and nothing else. Nothing reaches it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: covey-runs
  labels: {{- include "covey.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      covey.network: closed
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "covey.labels" . | nindent 14 }}
      ports:
        - { protocol: TCP, port: 8643, endPort: 8658 }
---
# Pods that the policy above does not select reach the controller even where the namespace denies by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: covey-to-runner
  labels: {{- include "covey.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      covey.network: open
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "covey.labels" . | nindent 14 }}
      ports:
        - { protocol: TCP, port: 8643, endPort: 8674 }
---
# The controller serves plain HTTP, so only those in `ingressFrom` reach it. `kubectl port-forward` always does.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- include "covey.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "covey.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The gates, and the ports above them on which each pod tests that its own network is closed.
    - from:
        - podSelector: {}
      ports:
        - { protocol: TCP, port: 8643, endPort: 8674 }
    {{- with .Values.ingressFrom }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - { protocol: TCP, port: 8642 }
    {{- end }}
