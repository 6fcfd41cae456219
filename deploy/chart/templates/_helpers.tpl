{{- define "covey.labels" -}}
app.kubernetes.io/name: covey
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Takes the root and `state` or `work`. */}}
{{- define "covey.claim" -}}
{{- $root := first . }}
{{- (index $root.Values (last .)).existingClaim | default (printf "%s-%s" $root.Release.Name (last .)) | quote }}
{{- end }}
