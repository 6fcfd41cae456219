"""A sandbox's only ways out: egress proxy, model gateway and action port."""
