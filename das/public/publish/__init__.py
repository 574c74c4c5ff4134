"""Tables, exports and queries from a release. Publishable side."""
