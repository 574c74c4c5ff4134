"""Tables, estimates, margins, maps, samples and exports from a release. Publishable side."""
