"""The egress proxy, through which a sandbox reaches the hosts on its allowlist."""
