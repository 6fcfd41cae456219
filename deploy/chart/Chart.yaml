apiVersion: v2
name: covey
description: A self-hosted, sandboxed task runner for Claude Code agents
version: 0.1.0
kubeVersion: ">=1.25.0-0"
