"""Settings and product presets, shipped inside the package as `das.conf`."""
