"""Where checkouts come from: remotes, mirrors and working copies."""
