"""Times calls whose shapes a library has never met."""
