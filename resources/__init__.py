"""Files that ship with Nova. This folder installs as `nova_data.resources`."""
