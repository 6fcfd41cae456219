"""What an outer run may ask the host to do, under guards and approvals."""
