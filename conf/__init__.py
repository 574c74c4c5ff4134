"""Product presets, shipped inside the package as `das.conf`."""
