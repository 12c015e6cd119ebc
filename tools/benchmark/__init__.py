"""Times einloom and its peers against the limits of the machine. `./dev bench` runs it."""
