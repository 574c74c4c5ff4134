"""Code that sees only what may be published. It never imports `das.confidential`."""
