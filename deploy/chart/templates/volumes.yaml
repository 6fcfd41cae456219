apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "covey.labels" . | nindent 4 }}
data: {{- merge (dict "covey.toml" .Values.settings) .Values.files | toYaml | nindent 2 }}
{{- range $name := list "state" "work" }}
{{- $volume := index $.Values $name }}
{{- if not $volume.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "covey.claim" (list $ $name) }}
  labels: {{- include "covey.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $volume.accessMode }}]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $volume.size }}
{{- end }}
{{- end }}
