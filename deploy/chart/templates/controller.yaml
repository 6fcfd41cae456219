{{- $name := .Release.Name }}
{{- $inside := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list $name $inside (print $inside ".svc") (print $inside ".svc.cluster.local")) .Values.allowedHosts }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "covey.labels" . | nindent 4 }}
spec:
  # A state directory has one service.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "covey.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "covey.labels" . | nindent 8 }}
      annotations: {{- toYaml (.Values.podAnnotations | default dict) | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named covey would set variables that start with COVEY_.
      enableServiceLinks: false
      # The pod's first process then reaps what git leaves.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml (.Values.tolerations | default list) | nindent 8 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets:
        {{- range .Values.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 61000
        runAsGroup: 61000
        fsGroup: 61000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ required "Set `image` to the one built from deploy/Dockerfile." .Values.image | quote }}
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          ports:
            - { name: http, containerPort: 8642 }
          # Not /healthz, which fails while tasks are paused: that is when people need the service.
          startupProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            tcpSocket: { port: http }
            failureThreshold: 6
          envFrom:
            {{- range .Values.envFromSecrets }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - { name: COVEY_BACKEND, value: kubernetes }
            - name: COVEY_IMAGE
              value: {{ required "Set `sandboxImage` to the one from `covey image build`." .Values.sandboxImage | quote }}
            - { name: COVEY_WORK_DIR, value: /srv/covey }
            - { name: COVEY_ACCEPT_UNENFORCED, value: {{ toJson .Values.acceptUnenforced | quote }} }
            - { name: COVEY_KUBERNETES__NAMESPACE, value: {{ quote .Release.Namespace }} }
            - { name: COVEY_KUBERNETES__CLAIM, value: {{ include "covey.claim" (list . "work") }} }
            - { name: COVEY_KUBERNETES__ADDRESS, value: "$(POD_IP):8643" }
            - { name: COVEY_KUBERNETES__LOCKDOWN, value: {{ quote .Values.lockdown }} }
            - { name: COVEY_KUBERNETES__PULL_SECRETS, value: {{ toJson .Values.pullSecrets | quote }} }
            {{- with .Values.runs }}
            {{- $scalars := dict "CPU_REQUEST" .cpuRequest "MEMORY_REQUEST" .memoryRequest "PRIORITY_CLASS" .priorityClassName }}
            {{- $tables := dict "NODE_SELECTOR" .nodeSelector "TOLERATIONS" .tolerations "ANNOTATIONS" .annotations }}
            {{- range $key, $value := merge (dict) $scalars $tables }}
            {{- if $value }}
            - name: COVEY_KUBERNETES__{{ $key }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            - { name: COVEY_SERVICE__PORT, value: "8642" }
            - { name: COVEY_SERVICE__ALLOWED_HOSTS, value: {{ toJson $hosts | quote }} }
            - { name: COVEY_SERVICE__DRAIN, value: "{{ int .Values.drainSeconds }}s" }
            {{- range $variable, $value := .Values.env }}
            - { name: {{ quote $variable }}, value: {{ quote $value }} }
            {{- end }}
          volumeMounts:
            - { name: state, mountPath: /var/lib/covey }
            - { name: work, mountPath: /srv/covey }
            - { name: settings, mountPath: /etc/covey, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- range $number, $secret := .Values.filesFromSecrets }}
            - { name: secret-{{ $number }}, mountPath: "/run/secrets/covey/{{ $secret }}", readOnly: true }
            {{- end }}
      volumes:
        {{- range list "state" "work" }}
        - name: {{ . }}
          persistentVolumeClaim:
            claimName: {{ include "covey.claim" (list $ .) }}
        {{- end }}
        - name: settings
          configMap:
            name: {{ $name }}
        - name: tmp
          emptyDir: {}
        {{- range $number, $secret := .Values.filesFromSecrets }}
        - name: secret-{{ $number }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0440
        {{- end }}
